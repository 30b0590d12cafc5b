"""Filters, repeats and groups, against a plain build and against a filtered copy."""

import os
import shutil
import statistics
from functools import partial
from itertools import product

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import corpuscat
from support import cli, tokenized, writers

from . import tokenizing
from .measure import THREADS, Row, in_turns, measured
from .segments import Tree

QUANTILES = [{"attribute": "topic"}, {"attribute": "score", "quantiles": 20}]
UPSAMPLING = [{"where": "score >= 4.5", "times": 3.5}, {"where": "score < 1.25", "times": 0}]


def write_side_files(tree):
    """Each shard gets a score from 0 to 5, one of 24 topics, and one of four languages."""
    if (tree.folder / "side/done").exists():
        return
    rng = np.random.default_rng(2)
    for prefix in (prefix for corpus in tree.prefixes for prefix in corpus):
        count = (os.path.getsize(f"{prefix}.idx") - 42) // 20
        languages = rng.choice(4, count, p=[0.6, 0.3, 0.05, 0.05]).astype(np.int8)
        columns = {
            "score": 5 * rng.random(count, np.float32),
            "topic": rng.integers(0, 24, count, np.int8),
            "language": pa.DictionaryArray.from_arrays(languages, ["en", "de", "fr", "zh"]),
        }
        name = os.path.relpath(prefix, tree.folder / "data")
        writers.parquet(tree.folder / f"side/{name}.parquet", columns, row_group_size=1 << 20)
    (tree.folder / "side/done").touch()


def against_plain(work):
    """One corpus has all shards. Every build has the same budget, of nearly one plain epoch."""
    tree = Tree(work, 100_000_000)
    write_side_files(tree)
    base = {"data": [], "corpora": {"web": "data"}}
    for title, limit, keys in (
        ("where on two attributes", 2, {"where": 'score >= 2.25 and language in ["en", "de"]'}),
        ("repeat", 2, {"repeat": UPSAMPLING}),
        ("480 groups", 3, {"group_by": QUANTILES}),
    ):
        turns = [
            (tree.build("plain", **base), tree.build("other", attributes="side", **base, **keys))
            for _ in range(5)
        ]
        plain, ours = (statistics.median(one.wall for one in side) for side in zip(*turns))
        cpu = [statistics.median(one.cpu for one in side) for side in zip(*turns)]
        first, second = turns[0]
        note = (
            f"{ours / plain:.2f} times the plain build's {plain:.2f} s, {cpu[1] / cpu[0]:.2f} times "
            f"its CPU time and {second.size / first.size:.2f} times its size; "
            f"peak {second.peak / 1e6:.0f} MB against {first.peak / 1e6:.0f}"
        )
        yield Row(f"{title}, against {limit} plain builds", limit * plain, ours, 1, note)
    assert len(corpuscat.open(tree.folder / "other.h5")["train"].corpus_names) == 480
    note = "these are MB, not seconds"
    yield Row(
        "480 groups: size, against 2 plain catalogs",
        2 * first.size / 1e6,
        second.size / 1e6,
        1,
        note,
    )


def write_scored_tokens(work):
    """About 1 GB of Parquet: GPT-2's ids of real text, with scores. The text gives half of that,
    so it is there twice, in documents of two lengths."""
    folder = work / "threshold/data"
    if (folder.parent / "done").exists():
        return folder
    bench = tokenizing.Bench(work)
    bench.clear()
    bench.run_ours(bench.folder / "all.jsonl", *bench.flags("GPT-2"), "--shard-size", "64M")
    rng = np.random.default_rng(3)
    for number, (length, prefix) in enumerate(product((1024, 768), tokenized.prefixes(bench.ours))):
        ids = np.fromfile(f"{prefix}.bin", "<u2").astype(np.int32)
        rows = pa.ListArray.from_arrays(np.append(np.arange(0, len(ids), length), len(ids)), ids)
        columns = {"input_ids": rows, "score": 5 * rng.random(len(rows), np.float32)}
        writers.parquet(folder / f"web/{number:03}.parquet", columns, row_group_size=1000)
    bench.clear()
    (folder.parent / "done").touch()
    return folder


def threshold(work):
    data = write_scored_tokens(work)
    first, second, copy = (data.parent / name for name in ("first.h5", "second.h5", "copy"))
    run = "--data", data, "--seq-len", 4096, "--shuffle-block", 1024, "--shuffle-window", 8
    cold = measured("build", *run, "--where", "score >= 3", "-o", first)

    def write_copy():
        with duckdb.connect(config={"threads": THREADS}) as connection:
            connection.sql(
                f"COPY (FROM '{data}/*/*.parquet' WHERE score >= 2) TO '{copy}' "
                "(FORMAT parquet, PER_THREAD_OUTPUT)"
            )

    again = partial(cli.build, second, "--reuse", first, "--where", "score >= 2")
    clear = partial(shutil.rmtree, copy, ignore_errors=True)
    ours, theirs = in_turns(again, write_copy, prepare=clear, runs=3)
    rows = sum(pq.read_metadata(path).num_rows for path in copy.iterdir())
    assert rows == cli.info(second)["splits"]["train"]["corpora"][0]["documents"]
    clear()
    facts = cli.info(second)
    note = (
        f"{facts['bytes'] / 1e9:.2f} GB with {facts['tokens'] / 1e6:.0f} M tokens; "
        f"the first build, which scans them, took {cold.seconds:.2f} s"
    )
    yield Row("a new threshold, against DuckDB's filtered copy", theirs, ours, 30, note)
