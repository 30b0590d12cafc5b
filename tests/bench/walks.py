"""Scans of many files, beside find, dwalk and Python."""

import os
import shutil
import subprocess
import sys

from support import cli

from .measure import THREADS, Row, in_turns, measured, median_seconds

WALK = """if True:
    import os, sys, time
    start = time.perf_counter()
    sizes = [os.path.getsize(os.path.join(folder, name)) for folder, _, names in os.walk(sys.argv[1]) for name in names]
    print(time.perf_counter() - start)
"""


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


def quietly(*command):
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def scan(work, folder, runs=3):
    return sorted(measured("scan", folder, "-o", work / "scan.h5") for _ in range(runs))[runs // 2]


def walks(work):
    folder = empty_shards(work / "walk-1M", 1_000_000)
    assert subprocess.check_output(["time_walk", folder]).split()[1] == b"1000000"
    find, walk = in_turns(
        lambda: quietly("find", folder, "-printf", "%s\n"),
        lambda: quietly("time_walk", folder),
        runs=5,
    )
    yield Row("walk: 1 M files, warm cache, against find -printf %s", find, walk, 1)
    if shutil.which("dwalk"):
        times = in_turns(
            lambda: quietly(*cli.launcher(THREADS), "dwalk", folder),
            lambda: quietly("time_walk", folder),
            runs=5,
        )
        yield Row(f"walk: the same, against dwalk on {THREADS} ranks", *times, 1)
    else:
        print("dwalk, of mpiFileUtils, is not on the PATH, so it is left out.")
    whole = scan(work, folder)
    yield Row("whole scan of those files, against find", find, whole.seconds, None, str(whole))
    tenth = scan(work, folder / "corpus/0")
    yield Row(
        "growth: twelve scans of 100,000 files, against one of 1 M",
        12 * tenth.seconds,
        whole.seconds,
        1,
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
    walk = median_seconds(lambda: quietly(*slow, "time_walk", folder))
    yield Row("walk: the same files, with no file opened", theirs, walk, None)


def many_files(work):
    """Needs 10 M inodes."""
    folder = empty_shards(work / "walk-10M", 10_000_000)
    find = median_seconds(lambda: quietly("find", folder, "-printf", "%s\n"), runs=1)
    whole = scan(work, folder, runs=1)
    assert cli.info(work / "scan.h5")["files"] == 10_000_000
    yield Row("whole scan of 10 M files, against find", find, whole.seconds, None, str(whole))
