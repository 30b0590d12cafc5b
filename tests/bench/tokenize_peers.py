"""One peer turns a .jsonl.zst into a Megatron pair, and prints its seconds, without the imports.

Usage: tokenize_peers.py PEER TOKENIZER END-ID INPUT PREFIX. The peers need different versions of
the tokenizers package, so this runs in the peer's own environment.
"""

import io
import os
import struct
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np

peer, tokenizer, end, source, prefix = sys.argv[1:]
END = int(end)
DTYPE = np.dtype("<u2" if END < 1 << 16 else "<i4")


def write(batches):
    """Each batch has the ids of its documents end to end, and their lengths without the end id."""
    sizes = []
    with open(f"{prefix}.bin", "wb") as file:
        for ids, lengths in batches:
            np.insert(ids.astype(DTYPE), np.cumsum(lengths), END).tofile(file)
            sizes.append(lengths + 1)
    sizes = np.concatenate(sizes).astype("<i4")
    with open(f"{prefix}.idx", "wb") as file:
        code = 8 if DTYPE.itemsize == 2 else 4
        file.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(sizes), len(sizes) + 1))
        offsets = DTYPE.itemsize * (np.cumsum(sizes, dtype="<i8") - sizes)
        for array in sizes, offsets, np.arange(len(sizes) + 1, dtype="<i8"):
            array.tofile(file)


def with_gigatoken():
    files = gigatoken.JsonlFileSource([source], field="text")
    rows = gigatoken.Tokenizer(tokenizer).encode_files(files, parallel=False).layout
    ids, offsets = np.asarray(rows.content.data), np.asarray(rows.offsets.data)
    # Small batches keep the copies in the processor's cache.
    parts = (offsets[at : at + 101] for at in range(0, len(offsets) - 1, 100))
    write((ids[part[0] : part[-1]], np.diff(part)) for part in parts)


def with_tokenizers():
    tokenizers.set_max_threads(1)
    compiled = tokenizers.Tokenizer.from_file(tokenizer).compile()
    options = {"add_special_tokens": False, "encode_special_tokens": True}

    def batches(lines):
        while texts := [orjson.loads(line)["text"] for line in islice(lines, 100)]:
            rows = [
                np.from_dlpack(row.ids_dlpack) for row in compiled.encode_batch(texts, **options)
            ]
            yield np.concatenate(rows), np.array([len(row) for row in rows])

    with zstandard.open(source) as file:
        write(batches(io.BufferedReader(file, 1 << 20)))


def with_datatrove():
    reader = JsonlReader(str(Path(source).parent), glob_pattern=Path(source).name)
    folder = Path(prefix).parent
    MegatronDocumentTokenizer(str(folder), "made", tokenizer, "<|endoftext|>").run(reader.run())
    for path in folder.glob("made*"):
        path.rename(prefix + path.suffix)


if peer == "gigatoken":
    import awkward  # noqa: F401 - gigatoken would import it on the clock.
    import gigatoken
elif peer == "tokenizers":
    import orjson
    import tokenizers
    import zstandard
else:
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import MegatronDocumentTokenizer

start = time.perf_counter()
{"gigatoken": with_gigatoken, "tokenizers": with_tokenizers, "datatrove": with_datatrove}[peer]()
for ending in "bin", "idx":
    os.fsync(os.open(f"{prefix}.{ending}", os.O_RDONLY))
print(time.perf_counter() - start)
