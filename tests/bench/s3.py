"""S3 beside s3fs, s3torchconnector, MosaicML and Megatron, with 20 ms added to each request."""

import base64
import http.client
import json
import logging
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np

import corpuscat
from support import cli, peer, s3

from . import data, merge
from .line_rates import line_rates
from .measure import Row, median_seconds, seconds

LATENCY = 0.02


@contextmanager
def server(work):
    with s3.server() as running, mock.patch.dict(os.environ):
        s3.use(running, os.environ, work / "cache")
        corpuscat._s3._start_afresh()
        running.control(latency=LATENCY)
        yield running


def put_empty(running, keys):
    """Without signing, which would take longer than the server does."""

    def put(some):
        connection = http.client.HTTPConnection("127.0.0.1", running.port)
        for key in some:
            connection.request("PUT", f"/public/{key}", b"")
            assert not connection.getresponse().read()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(put, [keys[n::4] for n in range(4)]))


def listing(work):
    import s3fs

    layouts = {"nested": "nested/{0}/{1}/part-{2:06}.jsonl", "flat": "flat/part-{2:06}.jsonl"}
    with server(work) as running:
        for name, layout in layouts.items():
            keys = [layout.format(n // 10_000, n // 500, n) for n in range(200_000)]
            put_empty(running, keys)
            found = []
            theirs = seconds(
                lambda n=name, f=found: f.extend(
                    s3fs.S3FileSystem(skip_instance_cache=True).find(f"public/{n}")
                )
            )
            ours = median_seconds(
                lambda n=name: cli.run("scan", f"s3://public/{n}", "-o", work / "scan.h5"), runs=3
            )
            assert sorted(found) == [
                f"public/{name}/{file['path']}" for file in cli.files(work / "scan.h5")
            ]
            yield Row(
                f"S3: list 200,000 keys, {name}, against s3fs.find",
                theirs,
                ours,
                5,
                "ours is a whole scan of empty shards",
            )


def by_name(index):
    return sorted(index["shards"], key=lambda shard: shard["raw_data"]["basename"])


def merging(work):
    from streaming.base.util import merge_index

    logging.disable(logging.WARNING)
    shutil.rmtree(root := work / "partitions", ignore_errors=True)
    merge.write_partitions(root, 16_384, False, 2048)
    with server(work) as running:
        url = running.upload(root)
        theirs = seconds(lambda: merge_index(url))
        expected = json.loads(running.get(f"{url}/index.json"))
        ours = median_seconds(lambda: cli.run("merge-index", url, "--scratch", work), runs=3)
        assert by_name(json.loads(running.get(f"{url}/index.json"))) == by_name(expected)
    shutil.rmtree(root)
    yield Row("S3: merge-index of 2,048 partitions", theirs, ours, 30)


def streaming(work):
    rng = np.random.default_rng(4)
    shard = b"".join(
        b'{"text": "%s"}\n' % base64.b64encode(rng.bytes(n))
        for n in rng.integers(600, 1800, 32_768)
    )
    with server(work) as running:
        urls = [f"s3://data/lines/{number:02}.jsonl" for number in range(40)]
        for url in urls:
            # SeaweedFS would store text as gzip, and its unpacking would set every reader's pace.
            running.put(url, shard, ContentType="application/zstd")
        cli.run("scan", "s3://data/lines", "-o", work / "scan.h5")
        for workers in 1, 2, 4:
            rates = {}
            for reader in "s3fs", "s3torchconnector", "corpuscat":
                rates[reader], size = line_rates(reader, urls, work / "scan.h5", workers)
                assert size == 40 * (len(shard) - 32_768)
            ours = rates["corpuscat"]
            for name, target in ("s3fs", 2), ("s3torchconnector", 1):
                spread = "; ".join(
                    f"{one} {'/'.join(f'{rate / 1000:.0f}' for rate in rates[one])}"
                    for one in (name, "corpuscat")
                )
                note = f"thousand lines a second at p0/25/50/75/100: {spread}; p0 of half the median {'met' if 2 * ours[0] >= ours[2] else 'MISSED'}"
                yield Row(
                    f"S3: a million JSONL lines at the median rate, {workers} workers, against {name}",
                    1e6 / rates[name][2],
                    1e6 / ours[2],
                    target,
                    note,
                )


def requests(work):
    """Why the reader does not send its requests with botocore's client, nor the program with
    aws-c-s3. No latency is added."""
    with server(work) as running, ThreadPoolExecutor(8) as threads:
        running.control()
        running.put("s3://data/blob", blob := os.urandom(4 << 20), ContentType="application/zstd")

        def theirs(size):
            reply = running.client.get_object(
                Bucket="data", Key="blob", Range=f"bytes=0-{size - 1}"
            )
            return reply["Body"].read()

        def processor_seconds(read, size, count):
            start = time.process_time()
            assert all(found == blob[:size] for found in threads.map(read, [size] * count))
            return (time.process_time() - start) / count

        ours = partial(corpuscat._s3.client().read, "s3://data/blob", "", len(blob), 0)
        for size, count in (8 << 10, 800), (4 << 20, 48):
            turns = [
                [processor_seconds(one, size, count) for one in (theirs, ours)] for _ in range(3)
            ]
            yield Row(
                f"S3: processor time of a read of {size >> 10} KiB, against botocore's get_object",
                *np.median(turns, axis=0).tolist(),
                None,
            )

        def program_seconds(client, size, count):
            words = cli.program("time_s3"), client, "s3://data/blob", str(size), str(count)
            processor, clock, tail = subprocess.check_output(words, text=True).split()
            assert bytes.fromhex(tail) == blob[size - 16 : size]
            return float(processor), float(clock)

        for size, count in (8 << 10, 800), (4 << 20, 96):
            turns = [
                [program_seconds(one, size, count) for one in ("aws-c-s3", "ours")]
                for _ in range(5)
            ]
            processor, clock = np.median(turns, axis=0).T.tolist()
            yield Row(
                f"S3: processor time of the program's read of {size >> 10} KiB, against aws-c-s3",
                *processor,
                None,
                f"by the clock, {clock[0]:.4g} s and {clock[1]:.4g} s",
            )


def tokens(work):
    from megatron.core.datasets import gpt_dataset, object_storage_utils

    weights = np.ones(4)
    prefixes = data.shards(work / "s3-tokens", weights, 100_000, real_tokens=True)
    with server(work) as running:
        url = running.upload(work / "s3-tokens")
        remote = [prefix.replace(str(work / "s3-tokens"), url) for prefix in prefixes]

        def per_sample(samples, count):
            samples = iter(samples)
            next(samples)
            running.control(latency=LATENCY)
            took = seconds(lambda: [next(samples) for _ in range(count)])
            requests = running.control(latency=LATENCY)
            return (
                took / count,
                len(requests) / count,
                sum(one["bytes"] for one in requests) / count,
            )

        def megatron(chunk):
            shutil.rmtree(work / "their-cache", ignore_errors=True)
            config = peer.config(
                blend_per_split=[(remote, [1] * 4), None, None],
                sequence_length=4096,
                create_attention_mask=False,
                path_to_cache=str(work / "their-cache"),
                object_storage_cache_path=str(work / "their-cache"),
                mmap_bin_files=False,
            )
            settings = partial(object_storage_utils.ObjectStorageConfig, bin_chunk_nbytes=chunk)
            with mock.patch.object(gpt_dataset, "ObjectStorageConfig", settings):
                dataset = peer.build([8000, 0, 0], config)[0]
            return per_sample(map(dataset.__getitem__, range(100)), 40)

        # Its default chunk of 256 MiB would hold these shards whole, which no real one allows.
        theirs = min(map(megatron, [1 << 12, 1 << 16, 1 << 20]))
        for title, count, words in (
            ("a full shuffle", 1999, []),
            ("--shuffle-block 256", 15_999, ["--shuffle-block", 256]),
        ):
            cli.build(
                work / "bench.h5", "--data", url, "--seq-len", 4096, "--samples", count + 1, *words
            )
            corpuscat._s3._start_afresh()
            ours = per_sample(corpuscat.open(work / "bench.h5")["train"], count)
            note = "a sample takes " + " and ".join(
                f"{one[1]:.2f} requests of {one[2] / 1000:.1f} kB in all" for one in (theirs, ours)
            )
            yield Row(
                f"S3: 1,000 token samples, {title}, against Megatron's reader",
                1000 * theirs[0],
                1000 * ours[0],
                10,
                note,
            )
