"""Writes Megatron shards without Megatron, so that tests can also write odd and broken ones."""

import struct
from pathlib import Path

import numpy as np

TYPE_CODES = {"u1": 1, "i1": 2, "i2": 3, "i4": 4, "i8": 5, "u2": 8}


def write_index(prefix, lengths, dtype="u2", offsets=None):
    lengths = np.asarray(lengths, "<i4")
    if offsets is None:
        offsets = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.idx", "wb") as file:
        file.write(b"MMIDIDX\0\0")
        file.write(struct.pack("<QBQQ", 1, TYPE_CODES[dtype], len(lengths), len(lengths) + 1))
        for array in lengths, np.asarray(offsets, "<i8"), np.arange(len(lengths) + 1, dtype="<i8"):
            file.write(array.data)


def write_shard(prefix, documents, dtype="u2"):
    write_index(prefix, [len(document) for document in documents], dtype)
    Path(f"{prefix}.bin").write_bytes(b"".join(np.asarray(d, dtype).tobytes() for d in documents))
    return Path(prefix)


def write_sparse(prefix, lengths, dtype="u2"):
    """A shard whose tokens are all zero, and take no room."""
    write_index(prefix, lengths, dtype)
    with open(f"{prefix}.bin", "wb") as file:
        file.truncate(int(np.sum(lengths, dtype=np.int64)) * np.dtype(dtype).itemsize)
    return Path(prefix)


def random_documents(rng, count, dtype="u2", longest=60):
    """Tokens over the type's whole range. Some documents are empty, and some have one token."""
    limits = np.iinfo(dtype)
    lengths = rng.integers(2, longest, count, endpoint=True)
    lengths = np.where(rng.random(count) < 0.1, rng.integers(0, 2, count), lengths)
    return [rng.integers(limits.min, limits.max, n, dtype, endpoint=True) for n in lengths]


def write_random(prefix, seed, count=40, dtype="u2", longest=60):
    return write_shard(
        prefix, random_documents(np.random.default_rng(seed), count, dtype, longest), dtype
    )
