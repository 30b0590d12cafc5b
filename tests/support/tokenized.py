"""Runs `corpuscat tokenize`, reads its trees back, and says what they should hold."""

import gzip
import json
import random
from pathlib import Path

import numpy as np
import tokenizers

from support import cli

END = "<|endoftext|>"
RUN = "--data", "raw", "--tokenizer", "t.json", "--eod-id", "0", "-o", "out"
WORDS = ["the", "quick", "fox's", "12345", "times\n", " ", '"naïve"', "日本語", "😀", "\\", END]


def some_texts(seed, count, words=25):
    """Seeded texts, a few of which are empty."""
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randrange(words))) for _ in range(count)]


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write_lines(path, texts, bad=()):
    """JSON Lines with each text and its row, `n`. The rows in `bad` have no text."""
    records = ({"text": None if n in bad else text, "n": n} for n, text in enumerate(texts))
    content = lines_of(records).encode()
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def train(path, texts=("the quick brown fox, 12 times over\n" * 9,), size=400):
    """Saves a small tokenizer of GPT-2's shape, in which END has the id 0."""
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=[END, "<|begin|>"],
        initial_alphabet=byte_level.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(path))
    return Path(path)


def expected(tokenizer_path, texts, before=(), after=(0,), parse_special=False):
    tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_path))
    tokenizer.encode_special_tokens = not parse_special
    return [
        [*before, *tokenizer.encode(text, add_special_tokens=False).ids, *after] for text in texts
    ]


def tokenize(*words, **options):
    """Runs the command, and returns its JSON."""
    return json.loads(cli.run("tokenize", "--json", *words, **options).stdout)


def refusal(*words, status=1, **options):
    return cli.run("tokenize", *words, status=status, **options).stderr


def prefixes(tree):
    return [path.with_suffix("") for path in sorted(Path(tree).rglob("[!.]*.idx"))]


def read_shard(prefix):
    index = Path(f"{prefix}.idx").read_bytes()
    tokens = np.fromfile(f"{prefix}.bin", {8: "<u2", 4: "<i4"}[index[17]])
    lengths = np.frombuffer(index, "<i4", int.from_bytes(index[18:26], "little"), 34)
    assert lengths.sum() == len(tokens)
    return [part.tolist() for part in np.split(tokens, np.cumsum(lengths)[:-1])]


def documents(tree):
    """The ids of each document, by folder and then in the order of the inputs."""
    return [document for prefix in prefixes(tree) for document in read_shard(prefix)]


def columns(tree):
    """The kept columns of each document."""
    texts = (Path(f"{prefix}.columns").read_bytes() for prefix in prefixes(tree))
    return [json.loads(line) for text in texts for line in text.split(b"\n")[:-1]]


def sources(tree):
    """The file and the row of each document."""
    found = []
    for prefix in prefixes(tree):
        listed = json.loads(prefix.with_name("tokenized.json").read_text())["shards"]
        [shard] = [shard for shard in listed if shard["prefix"] == prefix.name]
        runs = list(map(json.loads, Path(f"{prefix}.sources").read_bytes().splitlines()))
        ends = [run["document"] for run in runs[1:]] + [shard["documents"]]
        for run, end in zip(runs, ends):
            first = shard["row_offset"] + run["row"]
            found += [(run["file"], first + i) for i in range(end - run["document"])]
    return found


def skipped(tree):
    """The lines of the list of skipped records."""
    path = Path(tree, "skipped.log")
    return path.read_text(errors="replace").splitlines() if path.exists() else []


def contents(tree):
    """The bytes of each file, the hidden ones too."""
    files = (path for path in Path(tree).rglob("*") if path.is_file())
    return {str(path.relative_to(tree)): path.read_bytes() for path in files}
