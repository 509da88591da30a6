"""The report's page on a phone, as Chromium lays it out."""

import json
import os
import re
import shutil
import subprocess
from html import escape, unescape

import numpy as np
import pytest
from PIL import Image

from nlpca import plot
from nlpca.report.document import Figure, Page, Section, Table
from nlpca.report.drawing import draw_figures

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")

WIDTH, HEIGHT = 390, 3000
PATH = "/scratch/" + "tos_Omon_CESM2_historical_r1i1p1f1_gn_185001_201412" * 4 + ".nc"
OFFLINE = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
# Chromium's window cannot be as narrow as a phone, but a frame can.
MEASURE = """<body style="margin: 0"><script>
function measure(page) {
  page.querySelectorAll("details").forEach(fold => fold.open = true);
  const tables = [...page.querySelectorAll("table")].map(table => {
    const frame = table.parentElement, box = frame.getBoundingClientRect();
    return {hidden: frame.scrollWidth - frame.clientWidth, right: box.right, top: box.top};
  });
  const spilling = [...page.querySelectorAll("html, body *:not(.scrolls, .scrolls *)")]
    .filter(x => x.clientWidth && x.scrollWidth > x.clientWidth).map(x => x.tagName);
  const found = {width: page.documentElement.scrollWidth, spilling, tables};
  document.title = JSON.stringify(found);
}</script>
<iframe style="border: 0" width="%d" height="%d" onload="measure(this.contentDocument)" srcdoc="%s">
</iframe>"""


@pytest.fixture(scope="module")
def on_a_phone(tmp_path_factory):
    """The sizes of a page that has a long path wherever text goes, and its pixels."""
    folder = tmp_path_factory.mktemp("page")
    narrow = Table(PATH, {"lead": [1, 2]})
    wide = Table("Wide.", {f"correlation at lead {n}": [0.5, 0.25] for n in range(12)})
    figure = Figure("sweep", PATH, plot.sweep, {"run": 1.0}, metric="FEV")
    page = Page(
        **dict.fromkeys(("title", "subject", "question", "methods", "settings"), PATH),
        simulated=False,
        answer=[PATH, narrow, figure],
        cautions=[PATH],
        sections=[Section(PATH, [wide], folded=True)],
        facts={PATH: PATH},
    )
    draw_figures(page, folder, "png")
    page.write(folder / "report.html")
    report = escape((folder / "report.html").read_text(encoding="utf-8"))
    (folder / "phone.html").write_text(MEASURE % (WIDTH, HEIGHT, report), encoding="utf-8")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # for whom it does not start otherwise
    command = [CHROMIUM, *OFFLINE, *(["--no-sandbox"] if is_root else [])]
    command += [f"--user-data-dir={folder / 'profile'}", f"--window-size=600,{HEIGHT}"]
    command += ["--dump-dom", f"--screenshot={folder / 'phone.png'}"]
    shown = subprocess.run(
        [*command, (folder / "phone.html").as_uri()], capture_output=True, check=True, timeout=240
    )
    sizes = json.loads(unescape(re.search("<title>(.*?)</title>", shown.stdout.decode())[1]))
    return sizes, np.asarray(Image.open(folder / "phone.png").convert("L"))


def test_nothing_overflows_with_every_fold_open(on_a_phone):
    sizes, _ = on_a_phone
    assert 0.9 * WIDTH < sizes["width"] <= WIDTH and not sizes["spilling"]


def test_only_a_table_that_scrolls_has_a_shadow_at_its_edge(on_a_phone):
    sizes, pixels = on_a_phone
    narrow, wide = sizes["tables"]
    assert narrow["hidden"] == 0 and wide["hidden"] > 100
    edges = [pixels[round(x["top"]) + 1, round(x["right"]) - 2] for x in (narrow, wide)]
    assert edges[0] == 255 and edges[1] < 190
