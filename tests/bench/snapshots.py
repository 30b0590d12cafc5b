"""--reuse beside a clean scan, verify --deep beside xxhsum, and best-fit beside TRL."""

import os
import re
import shutil
import statistics
import subprocess

import numpy as np

from support import cli
from support.shards import write_sparse

from . import data
from .measure import Row, median_seconds, seconds


def scan_seconds(*words, **options):
    return statistics.median(
        float(re.search(r"scan ([\d.]+),", cli.run(*words, **options).stderr)[1]) for _ in range(3)
    )


def reuse(work):
    folder = work / "reuse"
    if not (folder / ".done").exists():
        rng = np.random.default_rng(5)
        for number in range(100_000):
            write_sparse(folder / f"corpus/{number // 1000}/{number}", data.lengths(rng, 2000))
        (folder / ".done").touch()
    run = "build", "--data", folder, "--seq-len", 4096, "--samples", 1000
    cli.run(*run, "--exclude", "corpus/99", "-o", work / "old.h5")
    again = *run, "--reuse", work / "old.h5", "-o", work / "new.h5"
    cli.run(*again, through=cli.watched(folder, work / "calls.log"))
    opened = len(cli.opened(work / "calls.log"))
    assert opened == 2 * 1000  # The index and the data of each new shard.
    slow = cli.watched(folder, delay=1000)
    clean, ours = (
        scan_seconds(*run, "-o", work / "clean.h5", through=slow),
        scan_seconds(*again, through=slow),
    )
    subprocess.run(["cmp", work / "clean.h5", work / "new.h5"], check=True)
    for name in "calls.log", "old.h5", "new.h5", "clean.h5":
        os.remove(work / name)
    yield Row(
        "--reuse: scan of 100,000 shards, 1% new, 1 ms a call, against a clean one",
        clean,
        ours,
        2,
        f"{opened:,} opened",
    )


def deep(work):
    prefixes = data.shards(work / "hashed", np.ones(16), 1_500_000, real_tokens=True)
    cli.run("scan", work / "hashed", "--hash", "-o", work / "scan.h5")
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    files = [f"{prefix}.bin" for prefix in prefixes]
    theirs = min(
        median_seconds(
            lambda a=algorithm: subprocess.run(
                [*one_core, "xxhsum", a, *files], capture_output=True, check=True
            )
        )
        for algorithm in ("-H1", "-H3")
    )
    ours = median_seconds(lambda: cli.run("verify", work / "scan.h5", "--deep", through=one_core))
    yield Row(
        f"verify --deep: {sum(map(os.path.getsize, files)) / 1e9:.1f} GB on one core, against xxhsum",
        theirs,
        ours,
        0.8,
    )


def best_fit(work):
    import datasets
    import pyarrow as pa
    from trl import pack_dataset

    datasets.disable_progress_bars()
    lengths = data.lengths(np.random.default_rng(6), 1_000_000)
    write_sparse(work / "packing/a/0", lengths)
    ends = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    dataset = datasets.Dataset(
        pa.table({"input_ids": pa.ListArray.from_arrays(ends, np.zeros(ends[-1], np.uint16))}),
        fingerprint="bench",
    )
    results = []
    for batch in 1000, 65_536:  # Its default, and the window that we pack.
        packed = []
        took = seconds(
            lambda b=batch, p=packed: p.append(
                len(pack_dataset(dataset, 4097, "bfd_split", {"batch_size": b}))
            )
        )
        results.append((took, packed[0]))
    ours = median_seconds(
        lambda: cli.build(
            work / "bench.h5",
            "--data",
            work / "packing",
            "--seq-len",
            4096,
            "--packing",
            "best-fit",
            ranks=1,
        )
    )
    samples = cli.info(work / "bench.h5")["splits"]["train"]["samples"]
    shutil.rmtree(work / "packing")
    note = "padding " + " and ".join(
        f"{1 - int(ends[-1]) / (4097 * count):.3%}" for count in (min(results)[1], samples)
    )
    yield Row(
        "best-fit: 1 M documents, a whole build against TRL's pack_dataset, which also moves the tokens",
        min(results)[0],
        ours,
        20,
        note,
    )
