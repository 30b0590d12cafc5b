"""Large builds beside Megatron and beside the floor, growth, and the full-size run."""

import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from support import cli
from support.shards import write_sparse

from . import blend, data
from .measure import THREADS, Row, in_turns, measured, seconds
from .megatron import Job


def floor(prefixes, path, size):
    """Reads the .idx files, and writes and flushes a file of the catalog's size."""
    block = bytearray(1 << 18)
    for prefix in prefixes:
        with open(f"{prefix}.idx", "rb", 0) as file:
            while file.readinto(block):
                pass
    with open(path, "wb", 0) as file:
        for _ in range(0, size, len(block)):
            file.write(block)
        os.fsync(file.fileno())


def folder_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def builds(work):
    for weights, target in zip(data.dolma(), (25, 5)):
        job = Job(work, f"{len(weights)}-100M", weights, 100_000_000, 17_500_000)
        theirs = job.megatron_cold()[0]
        job.build()
        size = job.catalog.stat().st_size
        lowest, ours = in_turns(
            lambda job=job, size=size: floor(job.prefixes, work / "floor", size),
            job.build,
            prepare=job.clear(job.catalog, work / "floor"),
        )
        replaced = folder_bytes(job.theirs) + sum(
            os.path.getsize(f"{prefix}.idx") for prefix in job.prefixes
        )
        note = f"catalog {size / 1e6:.0f} MB; Megatron's cache {folder_bytes(job.theirs) / 1e6:.0f} MB, with the .idx files {replaced / 1e6:.0f} MB"
        title = f"native build, {len(weights):,} sources, 100 M documents"
        yield Row(title, theirs, ours, target, note)
        yield Row(f"{title}, against the floor", lowest, ours, round(1 / 3, 2))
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
    # Unpinned, the one rank would have a second core for its writing thread.
    pinned = {"OMPI_MCA_hwloc_base_binding_policy": "core"}
    one, two = in_turns(
        lambda: job.build("--threads", 1, ranks=1, env=pinned),
        lambda: job.build("--threads", 1, ranks=2, env=pinned),
        prepare=job.clear(job.catalog),
    )
    job.finish()
    yield Row(
        "two ranks against one, one thread each, 90% of 100 M documents in one corpus",
        one,
        two,
        1.8,
    )


def growth(work):
    """Short sequences let the samples grow tenfold within one epoch."""
    weights = data.dolma()[0]
    for what, seq_len, sizes in (
        ("documents", 4096, [(10_000_000, 1_000_000), (100_000_000, 1_000_000)]),
        ("samples", 32, [(10_000_000, 20_000_000), (10_000_000, 200_000_000)]),
    ):
        runs = []
        for documents, samples in sizes:
            job = Job(work, f"2419-{documents // 10**6}M", weights, documents, samples)
            words = [
                "--data-list",
                job.list,
                "--seq-len",
                seq_len,
                "--samples",
                samples,
                "--memory",
                "1G",
            ]
            runs.append(sorted(measured("build", *words, "-o", job.catalog) for _ in range(3))[1])
            job.finish()
        assert runs[1].peak < 2**30, "past the memory cap"
        title = f"growth: twelve builds, against one with ten times the {what}"
        yield Row(title, 12 * runs[0].seconds, runs[1].seconds, 1, f"{runs[0]}; then {runs[1]}")


def gpu(work):
    """Whole builds, the card's start included. With a card, none may be slower than without."""
    yield from blend.host_share(work)
    # The cards start before the scan, so an empty folder shows whether there are any.
    (work / "empty").mkdir(exist_ok=True)
    words = ["--data", work / "empty", "--seq-len", 1, "-o", work / "bench.h5", "--device", "cuda"]
    refusal = cli.run("build", *words, status=1).stderr
    if "--device cuda: " in refusal:
        print(f"The builds on a GPU are left out. {refusal.strip()}")
        return
    for weights in data.dolma():
        job = Job(work, f"{len(weights)}-100M", weights, 100_000_000, 17_500_000)
        on_each = [partial(job.build, "--device", device) for device in ("cpu", "cuda")]
        snapshots = set()
        for build in on_each:
            build()
            snapshots.add(cli.info(job.catalog)["snapshot_id"])
        assert len(snapshots) == 1
        times = in_turns(*on_each, prepare=job.clear(job.catalog))
        job.finish()
        title = (
            f"build on the GPU, against {THREADS} cores: {len(weights):,} sources, 100 M documents"
        )
        yield Row(title, *times, 1)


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
        run = measured(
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
        results.append(run.seconds)
        lowest = seconds(
            lambda f=folder, size=size: floor(
                [f / str(n) for n in range(len(weights))], f / "floor", size
            ),
            (folder / "out.h5").unlink,
        )
        shutil.rmtree(folder)
        assert run.peak < 4 * 2**30, "past the memory cap"
        note = f"catalog {size / 1e9:.2f} GB; {run}"
        yield Row(
            f"{counts.sum():,} documents, {samples:,} samples, {THREADS} threads, against the floor",
            lowest,
            run.seconds,
            round(1 / 3, 2),
            note,
        )
    yield Row(
        "twelve times the run of a tenth, against the full-size run", 12 * results[0], results[1], 1
    )
