"""Large builds beside Megatron and beside the floor, large walks, and the full-size run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from support import cli
from support.shards import write_sparse

from . import data
from .measure import THREADS, Row, median_seconds, seconds
from .megatron import Job

WALK = """if True:
    import os, sys, time
    start = time.perf_counter()
    sizes = [os.path.getsize(os.path.join(folder, name)) for folder, _, names in os.walk(sys.argv[1]) for name in names]
    print(time.perf_counter() - start)
"""


def floor(prefixes, catalog):
    """Reads the .idx files, and writes and flushes a file of the catalog's size."""
    block = bytearray(1 << 18)
    for prefix in prefixes:
        with open(f"{prefix}.idx", "rb", 0) as file:
            while file.readinto(block):
                pass
    with open(catalog.with_name("floor"), "wb", 0) as file:
        for _ in range(0, catalog.stat().st_size, len(block)):
            file.write(block)
        os.fsync(file.fileno())


def folder_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def builds(work):
    for weights, target in zip(data.dolma(), (25, 5)):
        job = Job(work, f"{len(weights)}-100M", weights, 100_000_000, 17_500_000)
        theirs = job.megatron_cold()[0]
        ours = median_seconds(job.build, job.clear(job.catalog))
        replaced = folder_bytes(job.theirs) + sum(
            os.path.getsize(f"{prefix}.idx") for prefix in job.prefixes
        )
        note = f"catalog {job.catalog.stat().st_size / 1e6:.0f} MB; Megatron's cache {folder_bytes(job.theirs) / 1e6:.0f} MB, with the .idx files {replaced / 1e6:.0f} MB"
        title = f"native build, {len(weights):,} sources, 100 M documents"
        yield Row(title, theirs, ours, target, note)
        lowest = median_seconds(
            lambda job=job: floor(job.prefixes, job.catalog), job.clear(work / "floor")
        )
        yield Row(f"{title}, against the floor", lowest, ours, round(1 / 3, 2))
        job.clear(work / "floor")()
        job.finish()


def ranks(work):
    job = Job(work, "2419-100M", data.dolma()[0], 100_000_000, 17_500_000)
    lines = job.list.read_text().splitlines()
    shares = np.cumsum(data.dolma()[0] / data.dolma()[0].sum())
    job.list.write_text(
        "".join(
            f"{line} {'most' if share < 0.9 else n % 10}\n"
            for n, (line, share) in enumerate(zip(lines, shares))
        )
    )
    one, two = (
        median_seconds(lambda r=count: job.build("--threads", 1, ranks=r), job.clear(job.catalog))
        for count in (1, 2)
    )
    job.finish()
    yield Row(
        "two ranks against one, one thread each, 90% of 100 M documents in one corpus",
        one,
        two,
        1.8,
    )


def empty_shards(folder, count, skewed=False):
    if not (folder / ".done").exists():
        for number in range(count):
            inner = folder / (
                "corpus/half"
                if skewed and number % 2
                else f"corpus/{number // 100_000}/{number // 1000}"
            )
            if number % 1000 < 2:
                inner.mkdir(parents=True, exist_ok=True)
            os.mknod(f"{inner}/{number}.jsonl")
        (folder / ".done").touch()
    return folder


def measured(*words):
    """Seconds, peak bytes, and the stages."""
    log = cli.run(*words, through=["time", "-f", "%e %M"], timeout=1800).stderr
    return (
        float(log.split()[-2]),
        1024 * int(log.split()[-1]),
        re.search("seconds: (.*), in all", log)[1],
    )


def walks(work):
    folder = empty_shards(work / "walk-1M", 1_000_000)
    theirs = median_seconds(
        lambda: subprocess.run(
            ["find", folder, "-printf", "%s\n"], stdout=subprocess.DEVNULL, check=True
        ),
        runs=3,
    )
    ours, peak, stages = min(measured("scan", folder, "-o", work / "scan.h5") for _ in range(3))
    yield Row(
        "scan: 1 M files, warm cache, whole, against find -printf %s",
        theirs,
        ours,
        1,
        f"peak {peak / 1e6:.0f} MB; {stages}",
    )
    folder = empty_shards(work / "walk-skewed", 50_000, skewed=True)
    slow = cli.watched(folder, delay=1000)
    theirs = float(subprocess.check_output([*slow, sys.executable, "-c", WALK, folder]))
    ours = median_seconds(lambda: cli.run("scan", folder, "-o", work / "scan.h5", through=slow))
    yield Row(
        "scan: 50,000 files, half in one folder, 1 ms a call, against os.walk and getsize",
        theirs,
        ours,
        100,
    )


def full_size(work):
    """Dolma's 488 M samples. The documents are longer than web text, so that 500 M make 2 T tokens."""
    weights = data.dolma()[0]
    results = []
    for scale in 10, 1:
        folder = work / "full-size"
        rng = np.random.default_rng(7)
        some = data.lengths(rng, 1 << 24) * 11 // 2
        counts = np.maximum(np.ceil(weights / weights.sum() * 500_000_000 / scale), 100).astype(int)
        for number, count in enumerate(counts):
            write_sparse(folder / f"{number}", some[rng.integers(len(some) - count) :][:count])
        (folder / "list").write_text(
            "".join(f"{weight!r} {number}\n" for number, weight in enumerate(weights.tolist()))
        )
        os.sync()
        took, peak, stages = measured(
            "build",
            "--data-list",
            folder / "list",
            "--seq-len",
            4096,
            "--tokens",
            2 * 10**12 // scale,
            "--memory",
            "4G",
            "-o",
            folder / "out.h5",
        )
        size, samples = (
            (folder / "out.h5").stat().st_size,
            cli.info(folder / "out.h5")["splits"]["train"]["samples"],
        )
        results.append(took)
        lowest = seconds(
            lambda f=folder: floor([f / str(n) for n in range(len(weights))], f / "out.h5")
        )
        shutil.rmtree(folder)
        note = f"peak {peak / 1e9:.2f} GB under --memory 4G; catalog {size / 1e9:.2f} GB; {stages}"
        yield Row(
            f"{counts.sum():,} documents, {samples:,} samples, {THREADS} threads, against the floor",
            lowest,
            took,
            round(1 / 3, 2),
            note,
        )
    yield Row(
        "twelve times the run of a tenth, against the full-size run", 12 * results[0], results[1], 1
    )
