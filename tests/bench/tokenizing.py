"""`corpuscat tokenize` beside gigatoken, tokenizers 1.0, datatrove and Megatron's builder."""

import os
import shutil
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, pairwise, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
import zstandard

from support import peer, tokenized

from . import real_text
from .measure import THREADS, Row, measured, median_seconds, seconds

FAST = "gigatoken==0.10.0", "tokenizers==1.0.1", "orjson", "zstandard", "numpy"
DATATROVE = "datatrove[io]==0.10.1", "tokenizers<1", "orjson", "zstandard"
END_IDS = {"GPT-2": 50256, "OLMo": 100257}
CORE = min(os.sched_getaffinity(0))
ONE_CORE = "taskset", "-c", str(CORE)


def environment(folder, packages):
    if not (folder / "done").exists():
        subprocess.run(
            ["uv", "venv", "-q", "--clear", "--python", sys.executable, folder], check=True
        )
        subprocess.run(["uv", "pip", "install", "-q", "--python", folder, *packages], check=True)
        (folder / "done").touch()
    return folder / "bin/python"


def digest(tree):
    """A hash of the documents' lengths and of their ids, however they are cut into shards."""
    lengths, ids = xxhash.xxh3_128(), xxhash.xxh3_128()
    for prefix in tokenized.prefixes(tree):
        index = Path(f"{prefix}.idx").read_bytes()
        lengths.update(index[34 : 34 + 4 * int.from_bytes(index[18:26], "little")])
        ids.update(np.fromfile(f"{prefix}.bin", {8: "<u2", 4: "<i4"}[index[17]]).astype("<i4"))
    return lengths.hexdigest(), ids.hexdigest()


class Bench:
    def __init__(self, work):
        self.folder = work / "tokenize"
        real_text.texts(self.folder)
        self.files = real_text.tokenizers(self.folder)
        self.ours, self.theirs = self.folder / "ours", self.folder / "theirs"
        self.result = None

    def flags(self, name):
        return "--tokenizer", self.files[name], "--eod-id", END_IDS[name]

    def run_ours(self, source, *flags, **options):
        self.result = tokenized.tokenize("--data", source, "-o", self.ours, *flags, **options)

    def clear(self):
        shutil.rmtree(self.ours, ignore_errors=True)

    def time_ours(self, source, name):
        return seconds(
            lambda: self.run_ours(source, *self.flags(name), through=ONE_CORE), self.clear
        )

    def time_peer(self, python, tool, source, name):
        shutil.rmtree(self.theirs, ignore_errors=True)
        self.theirs.mkdir()
        os.sync()
        script = Path(__file__).with_name("tokenize_peers.py")
        words = tool, self.files[name], END_IDS[name], source, self.theirs / "all"
        # With -P, the modules beside the script cannot hide those of the peer.
        command = [*ONE_CORE, python, "-P", script, *map(str, words)]
        took = float(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        assert digest(self.theirs) == digest(self.ours), f"{tool} gives other ids"
        return took

    def shares(self):
        spent = self.result["thread_seconds"]
        return ", ".join(f"{step} {own / sum(spent.values()):.0%}" for step, own in spent.items())

    def profile(self, took):
        size = self.result["text_bytes"] / 1e6
        return f"{size:.0f} MB at {size / took:.0f} MB/s; {self.shares()}"


def one_core(work):
    bench = Bench(work)
    python = environment(bench.folder / "fast", FAST)
    for kind in "prose", "code":
        source = bench.folder / f"{kind}.jsonl.zst"
        for name in END_IDS:
            times = {"ours": [], "gigatoken": [], "tokenizers": []}
            for _ in range(3):
                times["ours"].append(bench.time_ours(source, name))
                for tool in "gigatoken", "tokenizers":
                    times[tool].append(bench.time_peer(python, tool, source, name))
            ours, *peers = map(statistics.median, times.values())
            note = f"gigatoken {peers[0]:.2f} s, tokenizers {peers[1]:.2f} s; {bench.profile(ours)}"
            yield Row(f"tokenize {kind}, {name}, one core", min(peers), ours, 1.5, note)


def datatrove(work):
    """All prose, and every tenth file of the code: datatrove would need ten minutes for the rest."""
    bench = Bench(work)
    python = environment(bench.folder / "datatrove", DATATROVE)
    tenth = bench.folder / "tenth-of-code.jsonl.zst"
    with open(bench.folder / "code.jsonl", "rb") as lines:
        tenth.write_bytes(zstandard.compress(b"".join(islice(lines, 0, None, 10))))
    for source in bench.folder / "prose.jsonl.zst", tenth:
        for name in END_IDS:
            # Our runs lie on both sides of the peer's, so that one slow spell does not hit them all.
            before = [bench.time_ours(source, name) for _ in range(5)]
            theirs = bench.time_peer(python, "datatrove", source, name)
            ours = statistics.median(before + [bench.time_ours(source, name) for _ in range(5)])
            title = f"tokenize {source.name}, {name}, one core, against datatrove"
            yield Row(title, theirs, ours, 80, bench.profile(ours))


def ranks(work):
    """Two whole jobs at once share nothing but the machine, so they show what it allows."""
    bench = Bench(work)

    def clear():
        bench.clear()
        shutil.rmtree(bench.theirs, ignore_errors=True)

    def two_jobs(*flags):
        with ThreadPoolExecutor() as pool:
            other = pool.submit(tokenized.tokenize, "--data", *flags, "-o", bench.theirs, ranks=1)
            bench.run_ours(*flags, ranks=1)
            other.result()

    for source, name in product(["code.jsonl", "all.jsonl"], END_IDS):
        flags = bench.folder / source, *bench.flags(name), "--threads=1"
        runs = two_jobs, partial(bench.run_ours, ranks=1), partial(bench.run_ours, ranks=2)
        times, digests = {run: [] for run in runs}, set()
        for run in runs * 5:
            times[run].append(seconds(partial(run, *flags), clear))
            digests.add(digest(bench.ours))
        assert len(digests) == 1
        both, one, two = map(statistics.median, times.values())
        note = f"two separate jobs reach {2 * one / both:.2f}x; {bench.profile(two)}"
        yield Row(f"tokenize {source}, {name}: two ranks against one", one, two, 1.8, note)


def convert(work):
    """The ids of the prose and the code, in documents of at most 1,024, as `datasets` stores them."""
    bench = Bench(work)
    source = bench.folder / "ids.parquet"
    if not source.exists():
        bench.clear()
        texts = [bench.folder / f"{kind}.jsonl" for kind in ("prose", "code")]
        bench.run_ours(texts[0], "--data", texts[1], *bench.flags("GPT-2"))
        schema = pa.schema({"input_ids": pa.list_(pa.int32())})
        with pq.ParquetWriter(bench.folder / "ids.tmp", schema) as writer:
            for prefix in tokenized.prefixes(bench.ours):
                ids = np.fromfile(f"{prefix}.bin", "<u2").astype(np.int32)
                ends = np.flatnonzero(ids == END_IDS["GPT-2"]) + 1
                offsets = np.union1d(ends, np.arange(0, len(ids), 1024)).astype(np.int32)
                rows = pa.ListArray.from_arrays(offsets, ids)
                writer.write_table(pa.table({"input_ids": rows}), row_group_size=1000)
        (bench.folder / "ids.tmp").rename(source)

    def with_megatron(uses_threads):
        builder = peer.indexed_dataset.IndexedDatasetBuilder(str(bench.theirs / "a.bin"), np.uint16)
        for batch in pq.ParquetFile(source).iter_batches(1000, use_threads=uses_threads):
            rows = batch.column(0)
            ids, offsets = rows.values.to_numpy(), rows.offsets.to_numpy().tolist()
            for start, end in pairwise(offsets):
                builder.add_document(ids[start:end], [end - start])
        builder.finalize(str(bench.theirs / "a.idx"))
        for path in bench.theirs.iterdir():
            with open(path) as file:
                os.fsync(file.fileno())

    def clear_theirs():
        shutil.rmtree(bench.theirs, ignore_errors=True)
        bench.theirs.mkdir()

    def write_as_much():
        with open(bench.theirs / "floor", "wb") as file:
            for _ in range(2 * bench.result["tokens"] >> 20):
                file.write(bytes(1 << 20))
            os.fsync(file.fileno())

    for cores, through in (1, ONE_CORE), (THREADS, ()):
        pairs = [
            (
                seconds(partial(with_megatron, cores > 1), clear_theirs),
                seconds(partial(bench.run_ours, source, through=through), bench.clear),
            )
            for _ in range(5)
        ]
        assert digest(bench.theirs) == digest(bench.ours)
        theirs, ours = map(statistics.median, zip(*pairs))
        floor = median_seconds(write_as_much, clear_theirs, runs=3)
        note = f"{bench.result['tokens'] / 1e6:.0f} M tokens; {bench.shares()}; writing as much takes {floor:.2f} s"
        yield Row(f"convert Parquet ids, {cores} of the cores", theirs, ours, 5, note)


def hard_inputs(folder):
    """Yields a title after writing each input that strains the memory."""
    rng = np.random.default_rng(0)

    def write(name, texts):
        with zstandard.open(folder / name, "wb") as file:
            for text in texts:
                for piece in b'{"text": "', *text, b'"}\n':
                    file.write(piece)

    # No pair of these characters has a token, so there are as many ids as bytes.
    dense = np.stack([rng.integers(48, 58, 33_000_000), np.full(33_000_000, 126)], 1).astype("u1")
    for number in range(2):
        (folder / f"{number}/").mkdir()
        write(f"{number}/a.jsonl.zst", [[dense.tobytes()]] * 3)
    yield "two streams of 66 MB documents, with one token for each byte"
    write("a.jsonl.zst", [[b"small"], [b"some words " * 100_000] * 1000])
    yield "a document of 1.1 GB, which is skipped"
    write("a.jsonl.zst", [[b"small"], [b"a" * 60_000_000], [b"a" * 100_000_000]])
    yield "words of 60 and 100 MB, which are skipped"
    write("a.jsonl.zst", [[rng.integers(97, 123, 4_000_000, "u1").tobytes()]] * 8)
    yield "eight words of 4 MB"
    for number in range(2):
        (folder / f"{number}/").mkdir()
        (folder / f"{number}/a.jsonl").write_bytes(b'{"text":"a"}\n' * 18_000_000)
    yield "36 M documents of one letter"
    for number in range(100_000):
        (folder / f"{number // 1000}").mkdir(exist_ok=True)
        (folder / f"{number // 1000}/{number}.jsonl").write_text(f'{{"text": "{number}"}}\n')
    yield "100,000 files"


def memory(work):
    bench = Bench(work)
    raw = bench.folder / "hard"
    shutil.rmtree(raw, ignore_errors=True)
    raw.mkdir()
    for title in hard_inputs(raw):
        bench.clear()
        flags = *bench.flags("OLMo"), "--threads=2", "--skip-bad-records"
        run = measured("tokenize", "--data", raw, "-o", bench.ours, *flags)
        verdict = "met" if run.peak < 1e9 else "MISSED"
        print(f"tokenize {title}\n    {run.seconds} s, {run}; target 1 GB {verdict}", flush=True)
        shutil.rmtree(raw)
        raw.mkdir()
    return []
