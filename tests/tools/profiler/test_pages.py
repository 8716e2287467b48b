"""Variants in reports, and the page in a real browser."""

import shutil

import numpy as np
import pytest

import simtjit
from simtjit import simt
from tests.tools.profiler.test_files import HOSTILE, profile_of


@simtjit.kernel
def staged(x, step: simtjit.Const):
    s, t = simt.shared_array(512, np.float32), simt.linear_thread_idx()
    s[t] = x[t * step] + simt.warp_shfl_xor(x[t], 1) + simt.atomic_add(x[t % 4 + 20000], 1.0) + x[t + 1] + x[t + 2] * 2
    simt.syncthreads()
    if t % 2:
        x[t] = s[t * 64 % 512]


def profile_with(*variants):
    with simtjit.profile() as profile:
        for blocks, threads, step in variants:
            staged[blocks, threads](np.zeros(1 << 15, np.float32), step)
    return profile


def test_variants_are_kept_apart():
    text = str(profile_with((1, 32, 1), (1, 128, 1), (1, 32, 1), (1, 32, 2), (2, 32, 1)))
    assert [row.rpartition(": ")[2] for row in text.splitlines() if row.startswith("kernel")] == [
        *("1 block of 32 threads, step=1", "1 block of 128 threads, step=1"),
        *("1 block of 32 threads, step=2", "2 blocks of 32 threads, step=1"),
    ]
    assert "2 launches" in text and {row.split()[1] for row in text.splitlines() if "shared_bytes" in row} == {"2,048"}


def test_grids_that_follow_the_data_are_merged():
    text = str(profile_with(*((blocks, 32, 1) for blocks in range(1, 21))))
    assert text.count("kernel `") == 1 and "1 to 20 blocks" in text


@pytest.fixture(scope="module")
def page():
    if not shutil.which("chromium"):
        pytest.skip("it needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1280, "height": 900})


def test_the_source_is_heat_mapped_text(page, tmp_path):
    profile_of(32).save(tmp_path / "run.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "run.html").as_uri())
    cells = page.locator("td.source")
    colours = cells.evaluate_all("cells => cells.map(cell => getComputedStyle(cell).backgroundColor)")
    assert cells.last.inner_text().endswith(HOSTILE) and page.title() == "simtjit profile"
    assert (colours[2], colours[-1]) == ("rgba(237, 100, 40, 0)", "rgba(237, 100, 40, 0.75)")
    assert page.locator(".missed").count() == 2 and "32 sectors" in page.locator("td.advice").inner_text()
    assert len(requests) == 1


@pytest.mark.parametrize("is_inline", [False, True])
def test_the_summary_sorts_and_the_page_fits(page, tmp_path, is_inline):
    profile = profile_with((9, 32, 1), (2000, 512, 32), (10, 32, 1), (10, 32, 1))
    profile.save(path := tmp_path / "run.html")
    if is_inline:
        path.write_text(profile._repr_html_())
    page.goto(path.as_uri())
    frame = page.frames[-1]

    def blocks():
        return [int(each.split()[0]) for each in frame.locator("#summary td:nth-child(2)").all_inner_texts()]

    assert blocks() == [2000, 10, 9]
    for title, expected in [("variant", [9, 10, 2000]), ("variant", [2000, 10, 9]), ("launches", [10, 2000, 9])]:
        frame.get_by_role("button", name=title).click()
        assert blocks() == expected
    assert frame.evaluate("document.documentElement.scrollWidth <= innerWidth")
