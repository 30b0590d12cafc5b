"""Whole jobs beside BlendedMegatronDatasetBuilder. Python's imports are not timed; MPI's start is."""

import filecmp
import json
import os
import shutil
import struct
import subprocess

import numpy as np

import corpuscat
from corpuscat.megatron import build_datasets
from support import cli, peer

from . import data
from .measure import THREADS, Row, median_seconds, seconds

SEQ_LEN = 4096
SURPLUS = 0.05  # With its default, Megatron can refuse the smallest Dolma weights.


class Job:
    def __init__(self, work, name, weights, documents, samples, real_tokens=False):
        self.prefixes = data.shards(work / name, weights, documents, real_tokens)
        self.blend = self.prefixes, weights.tolist() if len(weights) > 1 else None
        self.sizes = [samples, 0, 0]
        self.catalog, self.theirs, self.ours = (
            work / "bench.h5",
            work / "their-cache",
            work / "our-cache",
        )
        self.list = work / "list.txt"
        self.list.write_text(
            "".join(f"{w!r} {p}\n" for w, p in zip(weights.tolist(), self.prefixes))
        )

    def clear(self, *paths):
        def remove():
            for path in paths:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

        return remove

    def config(self, **settings):
        defaults = {"create_attention_mask": False, "mid_level_dataset_surplus": SURPLUS}
        blends = [self.blend, None, None]
        return peer.config(
            blend_per_split=blends,
            sequence_length=SEQ_LEN,
            path_to_cache=str(self.theirs),
            **defaults | settings,
        )

    def megatron_cold(self):
        """Its best time over builder thread counts, and that count."""

        def build(threads):
            config = self.config(num_dataset_builder_threads=threads)
            return seconds(lambda: peer.build(self.sizes, config), self.clear(self.theirs)), threads

        return min(map(build, [1, THREADS, 2 * THREADS]))

    def build(self, *words, ranks=1, env=None):
        sizes = ["--samples", self.sizes[0]] if self.sizes[0] else []
        cli.build(
            self.catalog,
            "--data-list",
            self.list,
            "--seq-len",
            SEQ_LEN,
            *sizes,
            *words,
            ranks=ranks,
            env=env,
        )

    def build_megatron_order(self, *words, ranks=1):
        splits = self.list.with_name("splits.json")
        splits.write_text(json.dumps({"train": self.list.read_text()}))
        words = [
            "--per-split-data-args-path",
            splits,
            "--order",
            "megatron",
            "--surplus",
            SURPLUS,
            *words,
        ]
        cli.build(
            self.catalog, *words, "--seq-len", SEQ_LEN, "--samples", self.sizes[0], ranks=ranks
        )

    def build_and_export(self, *words):
        self.build_megatron_order(*words)
        identity = json.dumps(peer.Tokenizer().unique_identifiers)
        cli.run(
            "export",
            "megatron-cache",
            self.catalog,
            "--dir",
            self.ours,
            "--tokenizer-json",
            identity,
        )

    def finish(self):
        self.clear(self.catalog, self.theirs, self.ours)()


def sequence_counts(prefix):
    with open(f"{prefix}.idx", "rb") as file:
        return struct.unpack_from("<QQ", file.read(34), 18)


def first_sample(job):
    counts = {prefix: sequence_counts(prefix) for prefix in job.prefixes}
    choices = [
        {
            "fast_cache_load": True,
            "defer_npy_index_mmap": defer,
            "sequences_per_dataset": counts,
            "num_dataset_builder_threads": threads,
        }
        for defer in (True, False)
        for threads in (1, THREADS)
    ]
    theirs = min(
        median_seconds(lambda c=choice: peer.build(job.sizes, job.config(**c))[0][0], runs=3)
        for choice in choices
    )
    ours = median_seconds(lambda: corpuscat.open(job.catalog)["train"][0])
    return Row("open and fetch the first sample, 2,419 sources, warm cache", theirs, ours, 20)


def native(work):
    job = Job(work, "dolma-20M", data.dolma()[0], 20_000_000, 3_500_000)
    theirs, threads = job.megatron_cold()
    times = [
        median_seconds(lambda r=ranks: job.build(ranks=r), job.clear(job.catalog))
        for ranks in (2, 1)
    ]
    note = f"on one rank of {THREADS} threads; {times[0]:.3f} s on two ranks; peer's best: {threads} threads"
    yield Row(
        "native build, 2,419 sources, 20 M documents, 3.5 M samples", theirs, times[1], 10, note
    )
    yield first_sample(job)
    job.finish()


def export(work):
    for title, job, target in (
        (
            "2,419 sources, 20 M documents, 10 M samples",
            lambda: Job(work, "dolma-20M", data.dolma()[0], 20_000_000, 10_000_000),
            10,
        ),
        (
            "one prefix, 50 M documents, 8.9 M samples",
            lambda: Job(work, "one-50M", np.ones(1), 50_000_000, 8_900_000),
            3,
        ),
    ):
        job = job()
        theirs, threads = job.megatron_cold()
        prepare = job.clear(job.catalog, job.ours)
        unsynced = median_seconds(lambda job=job: job.build_and_export("--no-sync"), prepare)
        ours = median_seconds(job.build_and_export, prepare)
        names = os.listdir(job.theirs)
        assert filecmp.cmpfiles(job.theirs, job.ours, names, shallow=False)[0] == names
        note = f"{unsynced:.3f} s with --no-sync; peer's best: {threads} threads"
        yield Row(f"Megatron order and cache export, {title}", theirs, ours, target, note)
        job.finish()


def reading(work):
    job = Job(work, "real-tokens", data.dolma()[1], 400_000, 60_000, real_tokens=True)
    job.clear(job.theirs)()
    job.build_megatron_order()
    indices = range(20_000)

    def read_all(dataset):
        def read():
            for index in indices:
                dataset[index]

        read()
        return median_seconds(read, runs=3)

    resets = {"eod_mask_loss": True, "reset_position_ids": True}
    for title, settings in ("", {}), (", end-of-document resets", resets):
        config = job.config(**settings)
        theirs, ours = (
            peer.build(job.sizes, config)[0],
            build_datasets(job.catalog, job.sizes, config)[0],
        )
        for index in indices[::50]:
            assert all(
                np.array_equal(ours[index][key], value) for key, value in theirs[index].items()
            )
        peer_seconds = read_all(theirs)
        yield Row(
            f"provider: {len(indices):,} items, one worker{title}",
            peer_seconds,
            read_all(ours),
            1.5,
        )
        if not settings:
            yield Row(
                f"Python reader: {len(indices):,} samples", peer_seconds, read_all(ours.samples), 3
            )
    ours, theirs = map(
        float, subprocess.check_output(["time_reader", job.catalog, "60000"]).split()
    )
    yield Row("C++ reader: 60,000 samples, against memcpy from the same places", theirs, ours, 0.5)
    job.finish()
