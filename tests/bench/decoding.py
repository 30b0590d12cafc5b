"""Shuffled reading of shards that must be decoded, with the options that `plan` suggests."""

import json
import statistics
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import zstandard

import corpuscat
from support import cli

from . import data
from .measure import Row

UNIT_BYTES = 40_000_000
UNITS = 96  # They hold 3.6 times the reader's cache.
GROUPS_PER_FILE = 8
SEQ_LEN = 2048
RUNS = 3
TARGET = 0.25


def token_unit(rng):
    """A row group of 40 MB of int32 tokens, with the frequencies that words have."""
    ends = np.cumsum(data.lengths(rng, UNIT_BYTES // 1000))
    offsets = np.r_[0, ends[ends <= UNIT_BYTES // 4]].astype(np.int32)
    tokens = (50_000 ** rng.random(offsets[-1], np.float32)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, tokens)


def text_unit(rng, words):
    """40 MB of lines. A token is a word, of four letters on average with its space."""
    tokens = token_unit(rng)
    texts = pa.ListArray.from_arrays(tokens.offsets, words.take(tokens.values))
    lines = pc.binary_join(texts, " ").to_pylist()
    return "".join(f'{{"text": "{line}"}}\n' for line in lines).encode()


def write_parquet(folder):
    rng = np.random.default_rng(1)
    schema = pa.schema([("tokens", pa.list_(pa.int32()))])
    for number in range(UNITS // GROUPS_PER_FILE):
        with pq.ParquetWriter(folder / f"{number:03}.parquet", schema) as writer:
            for _ in range(GROUPS_PER_FILE):
                writer.write_table(pa.table([token_unit(rng)], schema=schema))


def write_jsonl(folder):
    rng = np.random.default_rng(2)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = pa.array("".join(rng.choice(letters, rng.integers(1, 6))) for _ in range(50_001))
    for number in range(UNITS):
        (folder / f"{number:03}.jsonl.zst").write_bytes(zstandard.compress(text_unit(rng, words)))


def parquet_in_order(folder):
    """Decodes each row group with pyarrow on one thread, and counts the tokens. It serves none."""
    tokens = 0
    for path in sorted(folder.iterdir()):
        file = pq.ParquetFile(path)
        for group in range(file.num_row_groups):
            tokens += len(file.read_row_group(group, use_threads=False)["tokens"].chunk(0).values)
    return tokens


def jsonl_in_order(folder):
    """Unpacks each file and makes a `str` of each line, as a plain loader does, and counts them."""
    lines = 0
    for path in sorted(folder.iterdir()):
        with zstandard.open(path, "rt", encoding="utf-8") as file:
            lines += sum(1 for _ in file)
    return lines


def timed(work):
    """The wall time, the CPU time and the result."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return time.perf_counter() - wall, time.process_time() - cpu, result


def compare(work, name, title, write, in_order, options, to_samples):
    """Times one whole pass of each side, in turns. Ours starts with an empty cache."""
    folder = work / name / "data/web"
    if not (work / name / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(folder)
        (work / name / "done").touch()
    run = "--data", folder.parent, *options
    plan = json.loads(cli.run("plan", *run, "--json", timeout=1800).stdout)
    assert plan["suggested_cache_bytes"] is None
    block, window = plan["suggested_shuffle_block"], plan["suggested_shuffle_window"]
    advice = "--shuffle-block", block, "--shuffle-window", window
    catalog = cli.build(work / name / "run.h5", *run, *advice, "--strict", timeout=1800)

    def shuffled():
        return sum(1 for _ in corpuscat.open(catalog)["train"])

    turns = [(timed(lambda: in_order(folder)), timed(shuffled)) for _ in range(RUNS)]
    (peer_wall, peer_cpu, items), (wall, cpu, samples) = (
        map(statistics.median, zip(*side)) for side in zip(*turns)
    )
    assert samples == to_samples(items)
    note = (
        f"{samples / wall:,.0f} samples a second with {' '.join(map(str, advice))}; "
        f"{peer_cpu / cpu:.3g}x by CPU time, {peer_cpu:.3g} s against {cpu:.3g} s"
    )
    return Row(f"{title}, against decoding in file order", peer_wall, wall, TARGET, note)


def decoding(work):
    yield compare(
        work,
        "decoding-parquet",
        f"shuffled samples from {UNITS} Parquet row groups of 40 MB",
        write_parquet,
        parquet_in_order,
        ["--seq-len", SEQ_LEN],
        lambda tokens: (tokens - 1) // SEQ_LEN,
    )
    yield compare(
        work,
        "decoding-jsonl",
        f"shuffled lines from {UNITS} zstd JSONL files of 40 MB unpacked",
        write_jsonl,
        jsonl_in_order,
        ["--packing", "none"],
        lambda lines: lines,
    )
