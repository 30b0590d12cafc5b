"""The blend alone, beside Megatron's build_blending_indices."""

import statistics
import subprocess

import numpy as np

from support import peer

from . import data
from .measure import THREADS, Row, median_seconds


def compare(work, title, weights, steps, target):
    weights = weights / weights.sum()
    sources, samples = np.ones(steps, np.int16), np.ones(steps, np.int64)
    runs = 1 if steps * len(weights) > 2e9 else 3
    theirs = median_seconds(
        lambda: peer.helpers.build_blending_indices(
            sources, samples, weights, len(weights), steps, False
        ),
        runs=runs,
    )
    weights.tofile(work / "weights")
    command = ["time_blend", work / "weights", str(steps), str(THREADS), work / "blend"]
    ours = statistics.median(float(subprocess.check_output(command)) for _ in range(5))
    assert (work / "blend").read_bytes() == samples.tobytes() + sources.tobytes()
    (work / "blend").unlink()
    note = f"{theirs / steps * 1e9:.0f} and {ours / steps * 1e9:.1f} ns a sample"
    return Row(f"blend: {title}, {steps:,} samples", theirs, ours, target, note)


def dolma(work):
    files, corpora = data.dolma()
    yield compare(work, "2,419 Dolma weights", files, 10_000_000, 150)
    yield compare(work, "14 Dolma corpora", corpora, 50_000_000, 10)


def shapes(work):
    yield compare(work, "256 equal weights", np.ones(256), 20_000_000, 30)
    yield compare(
        work, "1 large and 1,000 equal weights", np.array([1000.0] + [1.0] * 1000), 10_000_000, 30
    )
    yield compare(work, "30,000 Zipf weights", 1 / np.arange(1, 30_001), 1_000_000, 30)
    yield compare(work, "50 weights over six decades", np.logspace(0, -6, 50), 50_000_000, 10)


def host_share(work):
    """What a blend on a card leaves to the host. The CPU plays the card, whose time is taken off."""
    cases = {
        "2,419 Dolma weights": data.dolma()[0],
        "1,000 weights over six decades": np.logspace(0, -6, 1000),
    }
    for title, weights in cases.items():
        (weights / weights.sum()).tofile(work / "weights")
        command = ["time_blend", work / "weights", "17500000", str(THREADS), "--host-share"]
        runs = [map(float, subprocess.check_output(command).split()) for _ in range(3)]
        alone, share, chunks = map(statistics.median, zip(*runs))
        title = f"the host's share of a card's blend, against the CPU's blend: {title}"
        yield Row(title, alone, share, 2, f"CPU seconds; {chunks:,.0f} chunks")
