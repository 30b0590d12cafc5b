"""merge-index beside MosaicML Streaming's merge_index."""

import filecmp
import json
import logging
import shutil
import subprocess
import sys

import numpy as np
from streaming.base.util import merge_index

from support import writers

from .measure import Row, median_seconds, seconds

PARTITIONS = 8192
PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def write_partitions(root, shards, is_skewed, partitions=PARTITIONS):
    """Indices alone, from the real writer's entry. With skew, sizes fall by e every 64 partitions."""
    writers.mosaic_tokens(root / "template", [[1]], hashes=["sha1", "xxh64"], compression="zstd")
    entry = json.dumps(json.loads((root / "template/index.json").read_text())["shards"][0])
    shutil.rmtree(root / "template")
    shares = np.exp(-np.arange(partitions) / 64) if is_skewed else np.ones(partitions)
    counts = 1 + np.diff(
        np.round(np.cumsum([0, *shares]) / shares.sum() * (shards - partitions))
    ).astype(int)
    for number, count in enumerate(counts):
        entries = ", ".join(entry.replace("shard.00000", f"shard.{i:05}") for i in range(count))
        (root / f"p{number}").mkdir()
        (root / f"p{number}/index.json").write_text(f'{{"shards": [{entries}], "version": 2}}')


def compare(work, shards, is_skewed):
    root = work / "partitions"
    shutil.rmtree(root, ignore_errors=True)
    write_partitions(root, shards, is_skewed)
    theirs = seconds(lambda: merge_index(str(root)))
    expected = (root / "index.json").rename(work / "expected.json")
    command = ["corpuscat", "merge-index", root]
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, *command]).split()[-1]) / 1000
    ours = median_seconds(lambda: subprocess.check_output(command), (root / "index.json").unlink)
    assert filecmp.cmp(expected, root / "index.json", shallow=False)
    shutil.rmtree(root)
    expected.unlink()
    title = f"merge-index: {PARTITIONS:,} partitions, {shards:,} shards, {'skewed' if is_skewed else 'even'}"
    return Row(
        title,
        theirs,
        ours,
        15,
        f"peak {peak:.0f} MB, target 300 {'met' if peak < 300 else 'MISSED'}",
    )


def merge(work):
    logging.disable(logging.WARNING)
    for shards in 2**17, 2**20:
        for is_skewed in False, True:
            yield compare(work, shards, is_skewed)
