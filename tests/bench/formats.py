"""`scan` beside os.walk with pyarrow, and beside wc; and fms-fsdp's set-up."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys

import numpy as np

from corpuscat.fms import ShardTable
from support import cli, writers

from . import data
from .measure import Row, median_seconds

SHARDS = 50_000
DOCUMENTS = 16

WALK = """if True:
    import json, os, sys, time, pyarrow as pa, pyarrow.parquet as pq
    start, documents, tokens = time.perf_counter(), 0, 0
    for folder, _, names in os.walk(sys.argv[1]):
        for name in names:
            if name.endswith(".parquet"):
                documents += pq.read_metadata(os.path.join(folder, name)).num_rows
            elif name.endswith(".arrow"):
                with pa.memory_map(os.path.join(folder, name)) as file:
                    reader = pa.ipc.open_file(file)
                    documents += reader.num_record_batches
                    tokens += sum(reader.get_batch(i).num_rows for i in range(reader.num_record_batches))
    print(json.dumps([time.perf_counter() - start, documents, tokens]))
"""


def tree(folder, suffix, count):
    """Copies of 100 different shards, in folders of 500."""
    if not (folder / ".done").exists():
        rng = np.random.default_rng(2)
        for number in range(count):
            path = writers.place(folder / f"corpus/{number // 500}/{number}.{suffix}")
            if number >= 100:
                shutil.copyfile(folder / f"corpus/0/{number % 100}.{suffix}", path)
            elif suffix == "arrow":
                writers.arrow_batches(
                    path,
                    [rng.integers(0, 50_000, n) for n in data.lengths(rng, DOCUMENTS)],
                    "uint16",
                )
            else:
                writers.parquet(
                    path,
                    {"text": [rng.bytes(n).hex() for n in data.lengths(rng, DOCUMENTS)]},
                    row_group_size=None,
                )
        (folder / ".done").touch()
    return folder


def scan(work):
    for suffix, target in ("arrow", 4), ("parquet", 2):
        folder = tree(work / suffix, suffix, SHARDS)
        slow = cli.watched(folder, delay=1000)
        for through, title, goal in ([], "", target), (slow, ", 1 ms a call", 50):

            def ours(folder=folder, through=through):
                cli.run("scan", folder, "-o", work / "scan.h5", through=through)

            ours()
            theirs, *counts = json.loads(
                subprocess.check_output([*through, sys.executable, "-c", WALK, folder])
            )
            assert counts == [cli.info(work / "scan.h5")[key] for key in ("documents", "tokens")]
            yield Row(
                f"scan: {SHARDS:,} {suffix} shards{title}", theirs, median_seconds(ours), goal
            )


def jsonl(work):
    path = work / "jsonl/corpus/all.jsonl"
    if not path.exists():
        rng = np.random.default_rng(3)
        block = "".join(
            f'{{"text": "{"word " * n}"}}\n' for n in data.lengths(rng, 30_000)
        ).encode()
        with open(writers.place(path), "wb") as file:
            file.writelines([block] * 20)
    lines = int(subprocess.check_output(["wc", "-l", path]).split()[0])
    theirs = median_seconds(lambda: subprocess.check_output(["wc", "-l", path]))
    ours = median_seconds(lambda: cli.run("scan", path.parent, "-o", work / "scan.h5"))
    assert cli.info(work / "scan.h5")["documents"] == lines
    yield Row(
        f"scan: one JSONL file of {path.stat().st_size / 1e9:.1f} GB, against wc -l",
        theirs,
        ours,
        round(1 / 1.2, 2),
    )


def fms(work):
    if not importlib.util.find_spec("fms_fsdp"):
        print("fms-fsdp is not measured: put a checkout of it on PYTHONPATH.")
        return
    from support.fms_peer import stack

    folder = tree(work / "fms", "arrow", 5000)
    shutil.rmtree(folder / "meta", ignore_errors=True)
    cli.run("scan", folder, "-o", work / "scan.h5")

    def set_up(table):
        loader = stack(table, folder, 3, 8, 1024, ["corpus"])
        loader.setup()
        return [shard.docset for shard in loader.data[0].data]

    assert set_up(None) == set_up(ShardTable(work / "scan.h5"))
    theirs = median_seconds(lambda: set_up(None), runs=3)
    ours = median_seconds(lambda: set_up(ShardTable(work / "scan.h5")))
    yield Row(
        "fms-fsdp: set-up of one rank of eight, 5,000 files, 1,024 logical shards", theirs, ours, 20
    )
    os.remove(work / "scan.h5")
