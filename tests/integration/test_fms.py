"""fms-fsdp's count file and file table. Its loader is in no package index, so the tests that drive
it are defined only where `fms_fsdp` can be imported."""

import copy
import csv
import importlib.util
import json
import os
import pickle
import random
import subprocess
import sys
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest

import corpuscat
from corpuscat import fms
from support import cli, writers
from support.writers import token_lists

COUNTS = {
    "web/a-1.arrow": 17,
    "web/a.arrow": 40,
    "web/a/b.arrow": 0,
    'web/z,"é".arrow': 29,
    "books/0.arrow": 33,
}


@pytest.fixture
def table():
    for seed, (name, count) in enumerate(COUNTS.items()):
        writers.arrow_batches(f"data/{name}", token_lists(seed, count, 0))
    writers.arrow_batches("outside/c.arrow", token_lists(9))
    os.symlink("../../outside", "data/web/link")
    return scanned()


def scanned(*words):
    cli.run("scan", "data", "-o", "out.h5", *words)
    return fms.ShardTable("out.h5")


def export(*words, **options):
    return cli.run("export", "fms-counts", "out.h5", *words, **options)


def test_the_count_file(table):
    assert export().stdout == f"{os.getcwd()}/data/meta/combined_counts.csv\n"
    with open("data/meta/combined_counts.csv", newline="") as file:
        rows = {row["dataset/filename"]: row for row in csv.DictReader(file)}
    for name, count in COUNTS.items():
        assert (int(rows[f"/{name}"]["documents"]), int(rows[f"/{name}"]["size"])) == (
            count,
            os.path.getsize(f"data/{name}"),
        )
    export("--datasets", "web/a")
    assert (
        Path("data/web/meta/combined_counts.csv")
        .read_text()
        .splitlines()[1]
        .startswith("/a/b.arrow,0,0,")
    )


def test_count_files_that_would_be_misread(table):
    Path(writers.place("data/meta/counts.csv.bak")).touch()
    assert "counts.csv.bak: fms-fsdp may read this" in export(status=1).stderr
    writers.arrow_batches("data/x/web/a.arrow", token_lists(1, 3))
    scanned()
    assert "x/web/a.arrow: fms-fsdp would take its count for that of" in export(status=1).stderr


@pytest.mark.parametrize("worldsize", [1, 2, 3, 7, 64])
def test_each_worker_owns_its_fragments(table, worldsize):
    shards = [(name[4:], count) for name, count in COUNTS.items() if name.startswith("web/")]
    assert [shard[:2] for shard in table.shards("data/web/")] == shards
    for rank in range(worldsize):
        owned = {}
        for fragment in range(rank * len(shards), (rank + 1) * len(shards)):
            (path, count), part = shards[fragment // worldsize], fragment % worldsize
            owned.setdefault(path, [count * part // worldsize, 0])[1] = (
                count * (part + 1) // worldsize - 1
            )
        assert table.docset("data/web", rank, worldsize) == [
            (path, *ends) for path, ends in owned.items()
        ]


@pytest.mark.parametrize(
    "name", [".x.arrow", "x.arrow_tmp", "cache-1.arrow", "excluded.arrow", "same.arrow"]
)
def test_a_file_that_the_catalog_left_out_is_named(table, name):
    os.symlink("a.arrow", f"data/web/{name}")
    table = scanned("--exclude", "excluded*")
    assert len(table.shards("data/books")) == 1
    with pytest.raises(corpuscat.CatalogError, match=f"{name}: fms-fsdp takes this file"):
        table.shards("data/web")
    assert f"{name}: fms-fsdp takes this file" in export(status=1).stderr


def test_a_folder_that_the_catalog_left_out_is_named(table):
    with pytest.warns(UserWarning, match="also walks .*data/web/a/"):
        scanned("--exclude", "a").shards("data/web")


def test_rows_are_not_batches(table):
    writers.arrow_table("data/web/rows.arrow", pa.table({"tokens": [[1], [2]]}), pa.ipc.new_file)
    with pytest.raises(corpuscat.CatalogError, match="its documents are rows"):
        scanned().shards("data/web")


def test_the_table_is_shared_moved_and_pickled(table):
    assert copy.deepcopy(table) is table
    assert pickle.loads(pickle.dumps(table)).shards("data/web") == table.shards("data/web")
    assert fms.ShardTable(corpuscat.open("out.h5", root="/moved")).shards(
        "/moved/web"
    ) == table.shards("data/web")


@pytest.mark.parametrize(
    ("catalog", "outcome"), [("out.h5", "4"), ("gone.h5", "FileNotFoundError")]
)
@pytest.mark.unsanitized
def test_one_rank_reads_and_broadcasts(table, catalog, outcome):
    code = f"""if True:
        import os, sys, torch.distributed as distributed, corpuscat.fms
        rank = int(sys.argv[1])
        distributed.init_process_group("gloo", f"file://{{os.getcwd()}}/store", rank=rank, world_size=2)
        try:
            print(len(corpuscat.fms.ShardTable.broadcast(["{catalog}", None][rank]).shards("data/web")))
        except OSError as error:
            print(type(error).__name__)
        distributed.destroy_process_group()"""
    ranks = [
        subprocess.Popen([sys.executable, "-c", code, rank], stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    assert [rank.communicate(timeout=100)[0].splitlines()[-1] for rank in ranks] == [outcome] * 2


if cli.SHARED.is_dir():

    def test_the_golden_loader_and_counts():
        golden = cli.SHARED / "golden/fms"
        os.symlink(golden / "data", "data")
        table = scanned()
        for case in json.loads((golden / "loader.json").read_text()):
            docset = table.docset(f"data/{case['dataset']}", case["rank"], case["worldsize"])
            random.Random(42 + case["rank"]).shuffle(docset)
            assert [*map(list, docset)] == case["docset"]
        export("-o", "counts.csv")
        lines = [line.rpartition(",")[0] for line in Path("counts.csv").read_text().splitlines()]
        assert lines == (golden / "combined_counts.csv").read_text().splitlines()


if importlib.util.find_spec("fms_fsdp"):
    from support.fms_peer import dataloader_utils, dataset_utils, stack

    def test_the_real_loader_reads_the_count_file(table, monkeypatch):
        expected = list(islice(stack(None, "data", 1, 2), 99))
        export()
        monkeypatch.setattr(dataset_utils.ArrowHandler, "length", None)
        assert list(islice(stack(None, "data", 1, 2), 99)) == expected

    @pytest.mark.parametrize(("rank", "worldsize"), [(0, 1), (1, 2), (3, 4)])
    def test_the_real_loader_sets_up_without_the_disk(table, rank, worldsize, monkeypatch):
        with monkeypatch.context() as patch:
            for name in "walk", "listdir", "scandir", "stat":
                patch.setattr(os, name, None)
            patch.setattr(dataset_utils.ArrowHandler, "open", None)
            ours = stack(table, "data", rank, worldsize)
            ours.setup()
        theirs = stack(None, "data", rank, worldsize)
        assert list(islice(ours, 150)) == list(islice(theirs, 150))
        assert repr(ours.state_dict()) == repr(theirs.state_dict())
        resumed = [
            pickle.loads(pickle.dumps(stack(source, "data", rank, worldsize)))
            for source in (table, None)
        ]
        for loader in resumed:
            loader.load_state_dict([copy.deepcopy(theirs.state_dict())], sharded_input=True)
        assert list(islice(resumed[0], 50)) == list(islice(resumed[1], 50))

    def test_get_data_loader_with_workers(table, monkeypatch):
        settings = {
            "datasets": "web,books",
            "weights": "2,1",
            "strip_tokens": "",
            "file_type": "arrow",
            "data_path": "data",
            "seed": 5,
        }
        tokens = dict.fromkeys(["bos_token", "bol_token", "eol_token"]) | {"eos_token": 0}
        sizes = {
            "logical_shards": 4,
            "seq_length": 16,
            "batch_size": 2,
            "num_workers": 2,
            "checkpoint_interval": 10**6,
        }
        config = SimpleNamespace(
            **settings,
            **tokens,
            **sizes,
            resuming_dataset=False,
            ckpt_load_path="ckpt",
            ckpt_save_path="ckpt",
        )

        def batches():
            return [
                batch[0].tolist()
                for batch in islice(dataloader_utils.get_data_loader(config, 0, 2), 20)
            ]

        with monkeypatch.context() as patch:
            patch.setitem(dataloader_utils._handler_map, "arrow", dataset_utils.ArrowHandler())
            expected = batches()
        monkeypatch.setattr(dataloader_utils, "StreamingDocDataset", None)
        fms.install("out.h5")
        assert batches() == expected
