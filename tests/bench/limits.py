"""Builds past Megatron's limits, checked at their far end. They need 35 GB of disk, and have no peer."""

import shutil
import struct

import numpy as np

import corpuscat
from support import cli, model
from support.shards import write_shard

from .measure import seconds


def many_documents(folder):
    """The index is a sparse file: all documents but the last are empty."""
    count = 2**31 + 1000
    (folder / "a").mkdir(parents=True)
    with open(folder / "a/0.idx", "wb") as file:
        file.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, count, 0))
        file.seek(34 + 4 * (count - 1))
        file.write(struct.pack("<i", 3))
        file.truncate(34 + 12 * count)
    np.array([7, 8, 9], np.uint16).tofile(folder / "a/0.bin")
    took = seconds(
        lambda: cli.build(
            folder / "out.h5", "--data", folder, "--seq-len", 2, ranks=2, timeout=1800
        )
    )
    catalog = corpuscat.open(folder / "out.h5")
    # The one sample is not read: a reader would take minutes to pass the empty documents.
    assert catalog.manifest["documents"] == count
    key = model.absorb(model.stream_key(1234, "train", "a"), 0, 0)
    assert catalog.array("splits/train/0/order")[count - 1] == model.permute(key, count, count - 1)
    print(f"{count:,} documents in one corpus: built and checked, in {took:.0f} s")


def many_samples(folder):
    count = 2**32 + 1000
    for name in "ab":
        write_shard(folder / name / "0", [[n] for n in range(100)])
    run = "--data", folder, "--packing", "none", "--samples", count
    took = seconds(lambda: cli.build(folder / "out.h5", *run, ranks=2, timeout=1800))
    train = corpuscat.open(folder / "out.h5")["train"]
    epoch, place = divmod(count // 2 - 1, 100)
    expected = [
        model.permute(model.absorb(model.stream_key(1234, "train", "b"), 0, epoch), 100, place)
    ]
    assert (
        train[count - 1].tolist()
        == cli.read_in_cpp(train.catalog.path, "train", "", "", str(count - 1))[0][1]
        == expected
    )
    print(f"{count:,} samples: built and checked, in {took:.0f} s")


def limits(work):
    for check in many_documents, many_samples:
        shutil.rmtree(work / "limits", ignore_errors=True)
        check(work / "limits")
    shutil.rmtree(work / "limits")
    return []
