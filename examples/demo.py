"""Tokenises text that is on this machine, builds a catalog on two ranks, and reads it.

Run it with `./run demo [FOLDER]`.
"""

import gzip
import json
import re
import struct
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from tokenizers import ByteLevelBPETokenizer

import corpuscat

EOD = "<|eod|>"
SHARD_DOCUMENTS = 400


def dictionary() -> Iterator[str]:
    """The Free On-line Dictionary of Computing, edited by Denis Howe."""
    with gzip.open("/usr/share/dictd/foldoc.dict.dz", "rt", encoding="utf-8") as file:
        yield from re.split(r"(?<=\n\n)(?=\S)", file.read())


def manuals() -> Iterator[str]:
    """The Linux man-pages project. Slim container images leave these out."""
    for path in sorted(Path("/usr/share/man").glob("man[23]/*.gz")):
        if not path.is_symlink():
            yield gzip.decompress(path.read_bytes()).decode(errors="replace")


def code() -> Iterator[str]:
    """The headers of GCC's C++ library."""
    for path in sorted(Path("/usr/include/c++").glob("*/bits/*")):
        if path.is_file():
            yield path.read_text("utf-8", errors="replace")


def prose() -> Iterator[str]:
    """The quotations of the `fortune` program."""
    for path in sorted(Path("/usr/share/games/fortunes").iterdir()):
        if path.is_file() and not path.suffix:
            yield from path.read_text("utf-8", errors="replace").split("\n%\n")


SOURCES: dict[str, tuple[Callable[[], Iterator[str]], int]] = {
    "dictionary": (dictionary, 40),
    "code": (code, 30),
    "manuals": (manuals, 20),
    "prose": (prose, 10),
}


def write_shard(prefix: Path, documents: list[list[int]]) -> None:
    """A Megatron pair of 16-bit tokens."""
    lengths = np.array([len(document) for document in documents], "<i4")
    offsets = 2 * (np.cumsum(lengths, dtype="<i8") - lengths)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(lengths) + 1)
    boundaries = np.arange(len(lengths) + 1, dtype="<i8")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    prefix.with_suffix(".bin").write_bytes(np.concatenate(documents).astype("<u2").tobytes())
    prefix.with_suffix(".idx").write_bytes(
        header + lengths.tobytes() + offsets.tobytes() + boundaries.tobytes()
    )


def tokenise(texts: dict[str, list[str]], tree: Path) -> ByteLevelBPETokenizer:
    tokenizer = ByteLevelBPETokenizer()
    some = (text for corpus in texts.values() for text in corpus[::4])
    tokenizer.train_from_iterator(some, 8192, special_tokens=[EOD], show_progress=False)
    eod = tokenizer.token_to_id(EOD)
    for name, corpus in texts.items():
        for number, at in enumerate(range(0, len(corpus), SHARD_DOCUMENTS)):
            encoded = tokenizer.encode_batch(corpus[at : at + SHARD_DOCUMENTS])
            prefix = tree / name / f"part-{number // 8}" / f"{number:03}"
            write_shard(prefix, [[*document.ids, eod] for document in encoded])
    return tokenizer


def run(*command: str | Path) -> None:
    print("\n$", *command, flush=True)
    subprocess.run(command, check=True)


def main(folder: Path) -> None:
    texts = {name: list(read()) for name, (read, _) in SOURCES.items()}
    texts = {name: corpus for name, corpus in texts.items() if len(corpus) >= 100}
    print(f"Tokenising {', '.join(texts)} into {folder / 'data'}", flush=True)
    tokenizer = tokenise(texts, folder / "data")
    tokenizer.save(str(folder / "tokenizer.json"))

    identity = {
        "name": "demo-bpe",
        "vocab_size": tokenizer.get_vocab_size(),
        "eod_id": tokenizer.token_to_id(EOD),
    }
    lines = [
        "seq_len: 256",
        "tokens: 10M",
        "split: 95,5",
        f"tokenizer: {json.dumps(identity)}",
        "corpora:",
    ]
    lines += [f"  {name}: {{path: data/{name}, weight: {SOURCES[name][1]}}}" for name in texts]
    (folder / "recipe.yaml").write_text("\n".join(lines) + "\n")
    run("mpirun", "-n", "2", "corpuscat", "build", folder / "recipe.yaml", "-o", folder / "demo.h5")
    run("corpuscat", "info", folder / "demo.h5")

    sample = corpuscat.open(folder / "demo.h5")["train"].sample(0)
    print(
        f"\nSample 0, from {sample.corpus}, with document boundaries {sample.boundaries.tolist()}:\n"
    )
    print(
        textwrap.indent(
            tokenizer.decode(sample.tokens.tolist(), skip_special_tokens=False),
            "  | ",
            lambda _: True,
        )
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
