"""Timing, and the table of results."""

import gc
import os
import re
import statistics
import time
from dataclasses import dataclass, field

from support import cli

THREADS = len(os.sched_getaffinity(0))


def seconds(work, prepare=lambda: None):
    """The time of one call. `prepare` is not timed, and neither is writing back what came before."""
    prepare()
    gc.collect()
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work, prepare=lambda: None, runs=5):
    return statistics.median(seconds(work, prepare) for _ in range(runs))


def in_turns(*calls, prepare=lambda: None, runs=7):
    """The median times of calls that take turns, so that a slow spell hits all."""
    turns = [[seconds(call, prepare) for call in calls] for _ in range(runs)]
    return [statistics.median(times) for times in zip(*turns)]


@dataclass(order=True)
class Run:
    seconds: float
    peak: int
    stages: dict = field(compare=False)

    def __str__(self):
        stages = ", ".join(f"{name} {took:.2f}" for name, took in self.stages.items())
        return f"peak {self.peak / 1e6:.0f} MB, {stages}"


def measured(*words):
    """Runs one command of ours."""
    os.sync()
    log = cli.run(*words, through=["time", "-f", "%e %M"], timeout=1800).stderr
    stages = re.findall(r"(\w+) ([\d.]+)", re.search("seconds: (.*), in all", log)[1])
    took, peak = log.split()[-2:]
    return Run(float(took), 1024 * int(peak), {name: float(value) for name, value in stages})


@dataclass
class Row:
    work: str
    peer_seconds: float
    our_seconds: float
    target: float | None
    note: str = ""

    @property
    def ratio(self):
        return self.peer_seconds / self.our_seconds

    @property
    def is_missed(self):
        return self.target is not None and self.ratio < self.target

    def __str__(self):
        verdict = (
            ""
            if self.target is None
            else f"target {self.target:g}x {'MISSED' if self.is_missed else 'met'}"
        )
        times = f"peer {self.peer_seconds:.4g} s, corpuscat {self.our_seconds:.4g} s"
        return f"{self.work}\n    {self.ratio:.3g}x: {'; '.join(filter(None, [times, verdict, self.note]))}"
