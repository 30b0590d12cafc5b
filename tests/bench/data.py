"""Benchmark inputs, made from a seed and kept between runs."""

from collections import Counter

import numpy as np

from support.cli import SHARED
from support.shards import write_index, write_sparse

DOLMA = SHARED / "golden/dolma-v1.7.txt"


def dolma():
    """The 2,419 file weights of Dolma v1.7 and its 14 corpus weights, or made-up ones like them."""
    if DOLMA.exists():
        rows = [
            (float(w), corpus) for w, _, corpus in map(str.split, DOLMA.read_text().splitlines())
        ]
    else:
        print("The Dolma list is not here, so its weights are made up.")
        rng = np.random.default_rng(0)
        rows = list(zip(rng.lognormal(0, 1, 2419).tolist(), rng.zipf(1.5, 2419) % 14))
    corpora = Counter()
    for weight, corpus in rows:
        corpora[corpus] += weight
    return np.array([weight for weight, _ in rows]), np.array(list(corpora.values()))


def lengths(rng, count):
    """Like web text: a median of 400 tokens, a mean of 730, and a long tail."""
    return np.minimum(rng.lognormal(6, 1.1, count), 500_000).astype(np.int32) + 1


def shards(folder, weights, documents, real_tokens=False):
    """Prefixes whose sizes follow the weights. Their `.bin` files are sparse unless asked."""
    prefixes = [folder / f"{d // 100:02}/{d:04}" for d in range(len(weights))]
    if not (folder / "done").exists():
        rng = np.random.default_rng(1)
        for prefix, weight in zip(prefixes, weights / weights.sum()):
            sizes = lengths(rng, max(100, int(np.ceil(weight * documents))))
            if real_tokens:
                write_index(prefix, sizes)
                rng.integers(0, 50_000, sizes.sum(dtype=np.int64), np.uint16).tofile(
                    f"{prefix}.bin"
                )
            else:
                write_sparse(prefix, sizes)
        (folder / "done").touch()
    return [str(prefix) for prefix in prefixes]
