"""Phases, continued runs, best-fit and exclusions, against a plain build of the same data."""

import json
import os
import re
import shutil
import statistics
from dataclasses import dataclass

import numpy as np

from support import cli

from . import data
from .measure import Row

MEAN_LENGTH = 730
SEQ_LEN = 4096


@dataclass
class Cost:
    cpu: float  # seconds, of all ranks together
    wall: float
    peak: int  # bytes, of the largest rank
    listing: float  # seconds for reading lists of exclusions, which one thread does
    size: int


class Tree:
    """Ten corpora of ten shards. The first has 90% of the documents."""

    def __init__(self, work, documents):
        self.folder = work / f"ten-corpora-{documents}"
        self.prefixes = [
            data.shards(self.folder / f"data/{c}", np.ones(10), documents * share)
            for c, share in enumerate([0.9] + [0.1 / 9] * 9)
        ]
        self.documents = documents
        self.samples = int(0.98 * documents * MEAN_LENGTH / SEQ_LEN)  # nearly one epoch

    def build(self, name, *words, ranks=None, **keys):
        recipe, out, times = (self.folder / f"{name}.{end}" for end in ("json", "h5", "times"))
        budget = {} if "phases" in keys else {"samples": self.samples}
        recipe.write_text(json.dumps({"data": "data", "seq_len": SEQ_LEN, **budget, **keys}))
        for old in out, times:
            old.unlink(missing_ok=True)
        os.sync()
        timer = ["time", "-a", "-o", times, "-f", "%U %S %e %M"]
        log = cli.run("build", recipe, *words, "-o", out, ranks=ranks, through=timer, timeout=1800)
        user, system, wall, peak = np.loadtxt(times, ndmin=2).T
        listing = re.search(r"seconds: .*exclusions ([\d.]+)", log.stderr)
        return Cost(
            sum(user + system),
            max(wall),
            1024 * int(max(peak)),
            float(listing[1]) if listing else 0,
            out.stat().st_size,
        )

    def phases(self, count, each=None):
        return [{"samples": each or self.samples // count}] * count

    def continuing(self, share):
        return "--continue", self.folder / "plain.h5", "--at-sample", int(share * self.samples)


def against_plain(tree, title, limit, *words, runs=3, **keys):
    """The row's peer is `limit` plain builds."""
    pairs = [(tree.build("plain"), tree.build("other", *words, **keys)) for _ in range(runs)]
    plain = statistics.median(one.cpu for one, _ in pairs)
    ours = statistics.median(one.cpu - one.listing for _, one in pairs)
    note = f"{ours / plain:.2f} times the plain build's {plain:.2f} CPU seconds"
    if listing := pairs[0][1].listing:
        note += f", and {listing:.1f} s to read the list"
    return Row(f"{title}, against {limit} plain builds", limit * plain, ours, 1, note)


def exclude_half(tree):
    rng = np.random.default_rng(0)
    path = tree.folder / "half.txt"
    with path.open("w") as file:
        for prefix in (prefix for corpus in tree.prefixes for prefix in corpus):
            documents = (os.path.getsize(f"{prefix}.idx") - 42) // 20
            name = os.path.relpath(prefix, tree.folder / "data")
            file.writelines(f"{name} {d}\n" for d in np.flatnonzero(rng.random(documents) < 0.5))
    return path


def segments(work):
    tree = Tree(work, 50_000_000)
    for title, limit, words, keys in (
        ("--continue from the middle", 4, tree.continuing(0.5), {}),
        ("three phases", 3, (), {"phases": tree.phases(3)}),
        ("best-fit", 2.5, (), {"packing": "best-fit"}),
    ):
        yield against_plain(tree, title, limit, *words, **keys)
        one, four = (tree.build("other", *words, ranks=n, **keys).peak for n in (1, 4))
        note = f"these are MB, not seconds; a share of {four / one:.2f}"
        yield Row(
            f"{title}: memory of one rank, against one of four", one / 1e6, four / 1e6, 2, note
        )
    one, ten = tree.build("plain").size, tree.build("other", phases=tree.phases(10)).size
    note = f"these are MB, not seconds; {ten / one:.2f} times the size"
    yield Row("the catalog of ten phases, against 1.5 of one", 1.5 * one / 1e6, ten / 1e6, 1, note)
    half = "--exclude-documents", exclude_half(tree)
    yield against_plain(tree, "half of the documents excluded", 2, *half, samples=tree.samples // 2)
    yield against_plain(tree, "the same, for two epochs of those that are left", 2, *half)


def many_phases(work):
    """One sample each leaves the longest rest. A thousandth of an epoch each cuts the most pieces."""
    tree = Tree(work, 200_000)
    for each in 1, tree.samples // 1000:
        tenth, whole = (
            statistics.median(
                tree.build("other", phases=tree.phases(n, each)).wall for _ in range(3)
            )
            for n in (100, 1000)
        )
        title = f"1,000 phases of {each} samples, on 200,000 documents"
        yield Row(f"{title}, against 5 s", 5, whole, 1)
        yield Row(f"{title}, against twelve times 100 phases", 12 * tenth, whole, 1)


def large_continuation(work):
    tree = Tree(work, 500_000_000)
    plain = tree.build("plain", "--memory", "4G")
    for share in 0.1, 0.5:
        cost = tree.build("other", *tree.continuing(share), "--memory", "4G")
        assert cost.peak < 4 * 2**30, f"{cost.peak:,} bytes are past the memory cap"
        note = f"peak {cost.peak / 1e6:.0f} MB; the plain build's {plain.peak / 1e6:.0f} MB"
        title = (
            f"500 M documents, continued at {share:.0%} under --memory 4G, against the plain build"
        )
        yield Row(title, plain.wall, cost.wall, None, note)
    shutil.rmtree(tree.folder)
