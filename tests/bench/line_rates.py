"""Lines a second from S3, in worker processes. It imports little, as each worker does so again."""

import io
import multiprocessing
import os
import time

import numpy as np

import corpuscat
from corpuscat.torch import FileStream


def lines_of(reader, urls, catalog, worker, workers):
    if reader == "corpuscat":
        stream = FileStream(corpuscat.open(catalog), rank=worker, world_size=workers)
        yield from stream
        return
    if reader == "s3fs":
        import s3fs

        opener = s3fs.S3FileSystem(skip_instance_cache=True).open
    else:
        from s3torchconnector import S3Checkpoint, S3ClientConfig

        connector = S3Checkpoint(
            "us-east-1", os.environ["AWS_ENDPOINT_URL"], S3ClientConfig(force_path_style=True)
        )

        def opener(url):
            return io.BufferedReader(connector.reader(url), 1 << 20)

    for url in urls[worker::workers]:
        for line in io.TextIOWrapper(opener(url), "utf-8"):
            yield line[:-1]


def stream_lines(barrier, results, *arguments):
    """Sends the time of every 100th line, and the bytes of all."""
    lines = lines_of(*arguments)
    size, times = len(next(lines)), []  # Imports and the first request are not timed.
    barrier.wait()
    for number, line in enumerate(lines):
        size += len(line)
        if number % 100 == 0:
            times.append(time.monotonic())
    results.put((times, size))


def line_rates(reader, urls, catalog, workers):
    """Lines a second at p0 to p100, over windows of a quarter second while all workers run."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    barrier, results = context.Barrier(workers), context.Queue()
    for worker in range(workers):
        context.Process(
            target=stream_lines, args=(barrier, results, reader, urls, catalog, worker, workers)
        ).start()
    times, sizes = zip(*(results.get(timeout=600) for _ in range(workers)))
    edges = np.arange(max(own[0] for own in times), min(own[-1] for own in times), 0.25)
    return np.percentile(
        np.histogram(np.concatenate(times), edges)[0] * 400, [0, 25, 50, 75, 100]
    ), sum(sizes)
