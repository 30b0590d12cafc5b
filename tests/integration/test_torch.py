"""Samplers and streams: one global batch for any ranks and workers, and positions that resume."""

import copy
import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import corpuscat
from corpuscat.torch import BatchSampler, BatchStream, FileStream
from support import cli, writers

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'"),
    pytest.mark.unsanitized,
]


@pytest.fixture
def train(corpora):
    return corpuscat.open(cli.build("out.h5", "--data", "data", "--seq-len", 8, "--samples", 125))[
        "train"
    ]


def steps_of(train, first=0):
    return np.stack(train[:120]).reshape(10, 12, 9)[first:].tolist()


def loader(kind, train, workers, state=None, rank=0, world=1, loader_class=DataLoader):
    source = kind(train, 12, rank, world)
    if state:
        source.load_state_dict(state)
    if kind is BatchSampler:
        return loader_class(train, batch_sampler=source, num_workers=workers)
    return loader_class(source, batch_size=None, num_workers=workers)


def lists(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("kind", [BatchSampler, BatchStream])
@pytest.mark.parametrize(("world", "workers"), [(1, 0), (2, 3), (5, 0), (12, 0)])
def test_the_global_batch_is_the_same_and_resumes(train, kind, world, workers):
    state = kind(train, 12, 0, 3).state_after(4)
    assert state == {"snapshot_id": train.catalog.snapshot_id, "sample": 48}
    for saved, first in (None, 0), (json.loads(json.dumps(state)), 4):
        ranks = [loader(kind, train, workers, saved, rank, world) for rank in range(world)]
        assert len(ranks[0]) == 10 - first
        assert [torch.cat(parts).tolist() for parts in zip(*ranks)] == steps_of(train, first)


@pytest.mark.parametrize("kind", [BatchSampler, BatchStream])
@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("steps", [1, 4])
def test_stateful_data_loader(train, kind, workers, steps):
    first = loader(kind, train, workers, loader_class=StatefulDataLoader)
    assert lists(islice(first, steps)) == steps_of(train)[:steps]
    state = first.state_dict()
    ranks = [loader(kind, train, workers, None, rank, 2, StatefulDataLoader) for rank in range(2)]
    for one in ranks:
        one.load_state_dict(state)
    assert [torch.cat(parts).tolist() for parts in zip(*ranks)] == steps_of(train, steps)
    if kind is BatchSampler:
        assert lists(loader(kind, train, 1, state)) == steps_of(train, steps)


def test_a_position_needs_its_catalog_or_one_that_continues_it(train):
    sampler = BatchSampler(train, 12)
    cli.build("next.h5", "--continue", "out.h5", "--at-sample", 48, "--weights", "web=1")
    continued = corpuscat.open(cli.build("last.h5", "--continue", "next.h5", "--at-sample", 60))[
        "train"
    ]
    assert lists(loader(BatchSampler, continued, 0, sampler.state_after(4))) == steps_of(
        continued, 4
    )
    with pytest.raises(
        corpuscat.CatalogError, match="at sample 60, but this catalog leaves .* at sample 48"
    ):
        BatchSampler(continued, 12).load_state_dict(sampler.state_after(5))
    with pytest.raises(corpuscat.CatalogError, match="neither is nor continues"):
        sampler.load_state_dict(BatchSampler(continued, 12).state_dict())


@pytest.mark.parametrize("workers", [0, 2])
def test_files_stream_in_order_and_resume(workers):
    lines = [f'{{"n": {number}, "é": "\u2028"}}' for number in range(40)]
    for number in range(4):
        text = "\ufeff" + ("\n", "\r\n", "\n \n", "\n")[number].join(lines[10 * number :][:10])
        Path(writers.place(f"data/a/{number}.jsonl")).write_text(text + "\n" * number)
    writers.tar(
        "data/b/0.tar", [(f"{n}.{field}", b"%d" % n) for n in range(3) for field in ("jpg", "txt")]
    )
    Path("gone.txt").write_text("a/0.jsonl 0\na/1.jsonl 4\na/1.jsonl 5\n")
    cli.run("scan", "data", "--exclude-documents", "gone.txt", "-o", "out.h5")
    catalog = corpuscat.open("out.h5")
    assert list(FileStream(catalog, "a")) == lines[1:14] + lines[16:]
    assert list(FileStream(catalog, "b")) == [
        {"__key__": str(n), "jpg": b"%d" % n, "txt": b"%d" % n} for n in range(3)
    ]

    first, second, whole = (
        StatefulDataLoader(FileStream(catalog, "a"), None, num_workers=workers) for _ in range(3)
    )
    begun = list(islice(first, 15))
    second.load_state_dict(first.state_dict())
    assert begun + list(second) == list(whole)
    assert sorted(whole) == sorted(lines[1:14] + lines[16:])


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 3}, {"num_workers": 2, "persistent_workers": True}]
)
@pytest.mark.parametrize("loader_class", [DataLoader, StatefulDataLoader])
def test_a_stream_starts_from_zero_after_a_resumed_pass(train, loader_class, options):
    stream = BatchStream(train, 12)
    batches = loader_class(stream, batch_size=None, **options)
    stream.load_state_dict(stream.state_at_step(7))
    assert lists(batches) == steps_of(train, 7)
    assert lists(batches) == steps_of(train)
    assert stream.state_after(2)["sample"] == 24
    stream.load_state_dict(stream.state_after(8))
    assert lists(islice(batches, 1)) == steps_of(train, 8)[:1]
    assert lists(batches) == steps_of(train)


@pytest.mark.parametrize("kind", [BatchSampler, BatchStream])
def test_a_position_from_the_global_step(train, kind):
    second = kind(train, 12)
    second.load_state_dict(kind(train, 12).state_at_step(3))
    assert second.state_at_step(5)["sample"] == second.state_after(2)["sample"] == 60
    third = kind(train, 7)
    third.load_state_dict(second.state_at_step(5))
    assert third.state_at_step(6)["sample"] == 67
    for step, message in (2, "before step 5"), (40, "past the end"):
        with pytest.raises(ValueError, match=message):
            third.state_at_step(step)
    third.load_state_dict(second.state_after(2))
    with pytest.raises(ValueError, match="has no step"):
        third.state_at_step(6)


@pytest.mark.parametrize("kind", [BatchSampler, BatchStream])
@pytest.mark.filterwarnings("error")
def test_a_batch_of_two_lengths_is_foretold_and_the_recipe_can_avoid_it(corpora, kind):
    phases = [{"samples": 20, "seq_len": 8}, {"samples": 20, "seq_len": 16}]
    Path("r.yaml").write_text(json.dumps({"data": "data", "phases": phases}))
    train = corpuscat.open(cli.build("out.h5", "r.yaml"))["train"]
    with pytest.warns(UserWarning, match="step 3 would mix .* 8 and 16.* --global-batch 6"):
        kind(train, 6)
    kind(train, 10)
    with pytest.raises(ValueError, match="give global_batch"):
        kind(train)
    train = corpuscat.open(cli.build("out.h5", "r.yaml", "--global-batch", 6))["train"]
    source = kind(train)
    batches = DataLoader(train, batch_sampler=source) if kind is BatchSampler else source
    assert [tuple(batch.shape) for batch in batches] == [(6, 9)] * 4 + [(6, 17)] * 4


@pytest.mark.parametrize("kind", [BatchSampler, BatchStream])
@pytest.mark.parametrize("workers", [0, 3])
def test_a_loaders_state_has_the_step_and_loads_at_another_batch_size(train, kind, workers):
    first = loader(kind, train, workers, loader_class=StatefulDataLoader)
    assert len(list(islice(first, 4))) == 4
    state = first.state_dict()
    source = kind(train, 6)
    source.load_state_dict(state)
    assert source.state_at_step(5)["sample"] == 54
    same = loader(kind, train, workers, loader_class=StatefulDataLoader)
    same.load_state_dict(state)
    assert lists(islice(same, 1)) == steps_of(train, 4)[:1]
    source = same.dataset if kind is BatchStream else same.batch_sampler
    assert source.state_after(1)["sample"] == source.state_at_step(5)["sample"] == 60
    if kind is BatchStream and workers:
        other = StatefulDataLoader(kind(train, 6), batch_size=None, num_workers=workers)
        other.load_state_dict(state)
        with pytest.raises(ValueError, match="for batches of 12"):
            next(iter(other))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_stream_has_a_position_of_its_own(train, duplicate):
    stream = BatchStream(train, 12)
    stream.load_state_dict(stream.state_at_step(8))
    batches = DataLoader(duplicate(stream), batch_size=None, num_workers=2)
    assert [sum(1 for _ in batches) for _ in range(2)] == [2, 10]
    assert lists(stream) == steps_of(train, 8)
