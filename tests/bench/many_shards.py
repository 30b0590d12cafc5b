"""The Python reader on the same documents, kept in few shards and in far more than it can map."""

import shutil
import statistics
import time

import numpy as np

import corpuscat
from support import cli
from support.shards import write_index

from . import data
from .measure import Row, seconds

DOCUMENTS = 1_000_000
FEW, MANY = 1_000, 100_000
SAMPLES_IN_A_RUN = 20_000


def write_shards(folder, count):
    """One corpus, whose documents and their order do not depend on the count of shards."""
    rng = np.random.default_rng(1)
    lengths = data.lengths(rng, DOCUMENTS)
    tokens = rng.integers(0, 50_000, lengths.sum(dtype=np.int64), np.uint16)
    start = 0
    for number, sizes in enumerate(np.split(lengths, count)):
        prefix = folder / f"web/{number // 1000:03}/{number:06}"
        write_index(prefix, sizes)
        tokens[start : (start := start + int(sizes.sum()))].tofile(f"{prefix}.bin")


def dataset(folder, count):
    write_shards(folder / "data", count)
    path = cli.build(folder / "out.h5", "--data", folder / "data", "--seq-len", 4096)
    return corpuscat.open(path)["train"]


def wall_and_processor_seconds(train, indices):
    processor = []

    def read():
        start = time.process_time()
        for index in indices:
            train[index]
        processor.append(time.process_time() - start)

    return seconds(read), processor[0]


def many_shards(work):
    folder = work / "many-shards"
    shutil.rmtree(folder, ignore_errors=True)
    both = dataset(folder / "few", FEW), dataset(folder / "many", MANY)
    # Comparing all samples also warms the page cache and both readers.
    assert all(np.array_equal(few, many) for few, many in zip(*both, strict=True))
    # The two take turns, and no run repeats a sample of another.
    runs = [
        [wall_and_processor_seconds(train, range(at, at + SAMPLES_IN_A_RUN)) for train in both]
        for at in range(0, 7 * SAMPLES_IN_A_RUN, SAMPLES_IN_A_RUN)
    ]
    (few, few_processor), (many, many_processor) = (
        map(statistics.median, zip(*times)) for times in zip(*runs)
    )
    shutil.rmtree(folder)
    yield Row(
        f"Python reader: {SAMPLES_IN_A_RUN:,} samples from {MANY:,} shards, against {FEW:,}",
        few,
        many,
        0.3,
        f"processor time {few_processor:.3g} s and {many_processor:.3g} s",
    )
