"""What content samples cost: this program beside that of a release without them."""

import os
import shutil
import subprocess

import numpy as np

from support import cli, writers
from support.shards import write_shard

from . import data, formats
from .measure import Row, in_turns
from .megatron import SEQ_LEN, Job


def small_megatron_shards(folder):
    """Copies of 100 different shards, like those of the group `scan`."""
    if not (folder / ".done").exists():
        rng = np.random.default_rng(2)
        for number in range(formats.SHARDS):
            prefix = writers.place(folder / f"corpus/{number // 500}/{number}")
            if number < 100:
                lengths = data.lengths(rng, formats.DOCUMENTS)
                write_shard(prefix, [rng.integers(0, 50_000, n) for n in lengths])
            for ending in ("idx", "bin") if number >= 100 else ():
                shutil.copyfile(folder / f"corpus/0/{number % 100}.{ending}", f"{prefix}.{ending}")
        (folder / ".done").touch()
    return folder


def samples(work):
    baseline = os.environ.get("CORPUSCAT_BASELINE")
    if not baseline:
        print("CORPUSCAT_BASELINE names no earlier program, so this group is left out.")
        return
    out = work / "baseline.h5"

    def compare(title, most, words, through=()):
        ids = set()

        def run(program):
            command = [*through, program, *map(str, words), "-o", out]
            done = subprocess.run(command, capture_output=True, text=True, check=True)
            ids.add(done.stdout.split("snapshot")[1].split()[0])

        run("corpuscat")
        times = in_turns(
            lambda: run(baseline), lambda: run("corpuscat"), prepare=out.unlink, runs=9
        )
        assert len(ids) == 1
        return Row(f"{title}, against the baseline", *times, round(1 / most, 2))

    for weights in data.dolma():
        job = Job(work, f"{len(weights)}-100M", weights, 100_000_000, 17_500_000)
        words = "build", "--data-list", job.list, "--seq-len", SEQ_LEN, "--samples", job.sizes[0]
        yield compare(f"build of {len(weights):,} sources", 1.1, words)
    for name, folder in [
        ("Megatron", small_megatron_shards(work / "small-megatron")),
        ("Arrow", formats.tree(work / "arrow", "arrow", formats.SHARDS)),
        ("Parquet", formats.tree(work / "parquet", "parquet", formats.SHARDS)),
    ]:
        title = f"scan of {formats.SHARDS:,} {name} shards"
        yield compare(title, 1.3, ["scan", folder])
        yield compare(
            f"{title}, 1 ms a call", 1.3, ["scan", folder], cli.watched(folder, delay=1000)
        )
