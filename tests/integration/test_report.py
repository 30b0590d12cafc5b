"""The report, in a real browser. CORPUSCAT_SCREENSHOTS names a folder to keep pictures in."""

import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import corpuscat
from support import cli
from support.shards import write_shard, write_sparse


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=cli.program("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


def show(browser, catalog, scheme="light", width=1000):
    cli.run("report", catalog, "-o", "report.html")
    page = browser.new_page(
        color_scheme=scheme, offline=True, viewport={"width": width, "height": 800}
    )
    events = []
    for kind in "request", "console", "dialog", "pageerror":
        page.on(kind, lambda event: events.append(event))
    page.goto(Path("report.html").resolve().as_uri())
    assert len(events) == 1  # The page itself.
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    if folder := os.environ.get("CORPUSCAT_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{Path(catalog).stem}-{scheme}-{width}.png", full_page=True)
    return page


def rows_after(page, heading):
    rows = page.locator(f"xpath=//h2[.='{heading}']/following::table[1]//tr[td]").all_inner_texts()
    return [row.split("\t") for row in rows]


def brightness(page, part):
    colour = page.evaluate(f"getComputedStyle(document.body).{part}")
    return sum(map(int, colour[4:-1].split(","))) / 3


@pytest.mark.parametrize(("scheme", "width"), [("light", 1000), ("dark", 1000), ("light", 380)])
def test_the_demos_report(browser, demo, scheme, width):
    cli.build(
        "annealed.h5",
        "--continue",
        demo / "demo.h5",
        "--at-sample",
        30_000,
        "--weights",
        "code=1,prose=1",
    )
    page = show(browser, "annealed.h5", scheme, width)
    headings = [
        "Mixture",
        "Mixture over the run",
        "Epochs",
        "Packing",
        "Document lengths",
        "Shard sizes",
        "Provenance",
    ]
    assert page.locator("h2").all_inner_texts() == headings
    assert (brightness(page, "backgroundColor") - brightness(page, "color")) * (
        1 if scheme == "light" else -1
    ) > 150
    facts = cli.info("annealed.h5")
    corpora = facts["splits"]["train"]["corpora"]
    assert {row[0]: row[3] for row in rows_after(page, "Mixture")} == {
        one["name"]: f"{one['samples']:,}" for one in corpora
    }
    assert {row[0]: row[3] for row in rows_after(page, "Epochs")} == {
        one["name"]: f"{one['epochs']:.2f}" for one in corpora
    }
    assert page.locator("svg").first.locator("title").all_text_contents()[-2:] in (
        ["code: 50.0%", "prose: 50.0%"],
        ["code: 49.8%", "prose: 50.2%"],
        ["code: 50.2%", "prose: 49.8%"],
    )
    assert facts["snapshot_id"] in page.inner_text("dl")


@pytest.mark.parametrize("packing", ["concat", "best-fit"])
def test_its_counts(browser, packing):
    lengths = [1, 2, 3, 3, 7, 8, 9, 10, 11, 30, 64] * 5
    write_shard("data/a/0", [1000 * n + np.arange(length) for n, length in enumerate(lengths)])
    page = show(
        browser, cli.build("out.h5", "--data", "data", "--seq-len", 9, "--packing", packing)
    )
    kinds = Counter()
    for sample in corpuscat.open("out.h5")["train"]:
        kinds["padding"] += np.sum(sample < 0)
        for token in sample[: 9 if packing == "concat" else 10]:
            if token % 1000 == 0:
                length = lengths[token // 1000]
                kinds[
                    "long" if length > 10 else "whole" if token + length - 1 in sample else "cut"
                ] += 1
    assert [int(row[1]) for row in rows_after(page, "Packing")] == [
        kinds[kind] for kind in ("whole", "cut", "long", "padding")
    ]
    assert (kinds["cut"] == 0) == (packing == "best-fit")
    bars = page.locator("svg").nth(1).locator("title").all_text_contents()
    assert bars[:2] == [
        "5 documents of at least 1 and under 2 tokens",
        "15 documents of at least 2 and under 4 tokens",
    ]


def test_names_stay_text_among_2419_corpora(browser):
    names = [
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)>",
        "</title></svg><b>'\"&amp;",
        "W" * 300,
    ]
    rng = np.random.default_rng(0)
    write_sparse("data/0", rng.integers(1, 900, 300))
    weights = [500, 400, 300, 200, *rng.lognormal(0, 1, 2415)]
    corpora = {
        name: {"path": "data/0", "weight": weight}
        for name, weight in zip([*names, *map(str, range(2415))], weights)
    }
    phases = [{"name": names[0], "samples": "100K"}, {"samples": "50K"}]
    Path("r.yaml").write_text(
        json.dumps({"corpora": corpora, "seq_len": 64, "phases": phases, "tokenizer": names[1]})
    )
    page = show(browser, cli.build("<b>many.h5", "r.yaml"))
    assert (
        [row[0] for row in rows_after(page, "Mixture")[:4]]
        == page.locator(".legend span").all_inner_texts()[:4]
        == names
    )
    assert page.title() == "<b>many.h5"
    assert page.locator("script, img, body > b").count() == 0
    assert page.evaluate("document.body.scrollHeight") < 5000
    page.get_by_text("2,399 more").first.click()
    assert page.locator("details[open] tr").count() == 2400
    assert os.path.getsize("report.html") < 2e6


def test_a_scan_has_a_report_and_a_catalog_is_never_replaced(browser, corpora):
    cli.run("scan", "data", "-o", "scan.h5")
    assert show(browser, "scan.h5").locator("h2").count() == 3
    cli.run("report", "scan.h5", "-o", "scan.h5", status=2)
