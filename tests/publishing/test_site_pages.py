"""The pages of `make site`, as files and in a browser."""

import json
import os
import re
import runpy
import subprocess
import sys
import sysconfig
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup

CHECKOUT = Path(__file__).parents[2]
NOTEBOOKS = sorted(
    [*CHECKOUT.glob("notebooks/[0-9]*.ipynb"), *CHECKOUT.glob("notebooks/assignments/*.ipynb")]
)
LESSONS = [path for path in NOTEBOOKS if path.parent.name == "notebooks"]


def page_of(path):
    return path.relative_to(CHECKOUT).with_suffix(".html").as_posix()


def cells_of(path):
    return json.loads(path.read_text(encoding="utf-8"))["cells"]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    site = tmp_path_factory.mktemp("served") / "site"
    command = [sys.executable, CHECKOUT / "website" / "build.py", site]
    return site, subprocess.run(command, env=os.environ | {"SITE_URL": ""}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(build):
    assert (build[0] / "index.html").exists(), build[1].stderr
    return build[0]


@pytest.fixture(scope="module")
def texts(site):
    pages = [path for path in site.rglob("*.html") if "_static" not in path.parts]
    return {path.relative_to(site).as_posix(): path.read_text(encoding="utf-8") for path in pages}


@pytest.fixture(scope="module")
def home(site):
    """The site below a server's root, where a host of project pages would put it."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=site.parent)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/site/"
        server.shutdown()


def article(text):
    return BeautifulSoup(text[text.index("<article") : text.index("</article>")], "html.parser")


def test_the_build_warns_of_nothing(build):
    assert build[1].returncode == 0, build[1].stderr


def test_the_sidebar_lists_every_lesson_handout_and_page_of_the_manual(texts):
    sidebar = BeautifulSoup(texts["index.html"], "html.parser").select(".sidebar-tree a")
    expected = {page_of(path) for path in [*NOTEBOOKS, *CHECKOUT.glob("docs/*.md")]}
    assert expected | {"api/losses.html"} <= {link["href"] for link in sidebar}


def test_every_link_leads_to_a_file_and_to_its_heading(site, texts):
    anchors = {name: set(re.findall(r' id="([^"]+)"', text)) for name, text in texts.items()}
    links = {
        ((site / name).parent, (site / name).name + link if link.startswith("#") else link)
        for name, text in texts.items()
        for link in re.findall(
            r'<(?:a|link|script|img)\b[^>]*? (?:href|src)="(?!https?:|data:)([^"]+)"', text
        )
    }
    broken = []
    for folder, link in links:
        parts = urlsplit(link)
        target = (folder / unquote(parts.path)).resolve()
        if not target.is_file() or (
            parts.fragment and unquote(parts.fragment) not in anchors[target.relative_to(site).as_posix()]
        ):
            broken.append(f"{folder.name}: {link}")
    assert len(links) > 1000 and broken == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_page_has_the_saved_outputs_the_maths_and_the_folded_answers(path, texts):
    page, cells = article(texts[page_of(path)]), cells_of(path)
    prose = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    forms = [output.get("data", {}) for cell in cells for output in cell.get("outputs", ())]
    assert len(page.select(".cell_output")) == sum(bool(cell.get("outputs")) for cell in cells)
    assert len(page.select(".cell_output img")) >= sum("image/png" in form for form in forms)
    assert len(page.select("math[display=block]")) >= prose.count("$$") // 2
    assert len(page.select("details:not([open]) > summary")) >= prose.count("<details>")
    for code in page.select("pre, code, script"):
        code.decompose()
    assert (
        re.findall(r".{0,30}(?:\$|\*\*|\]\(|\| ---).{0,30}", page.get_text()) == []
    )  # Markdown or LaTeX left as text


def test_the_reference_shows_readable_signatures_tables_and_a_methods_attributes(texts):
    pages = {name: article(text) for name, text in texts.items() if name.startswith("api/")}
    words = " ".join(page.get_text() for page in pages.values())
    assert re.findall(r".{0,40}(?:object at 0x|~midar_lib|~typing|<UNSET>|Alias for field)", words) == []
    assert any("domain, label   the" in block.get_text() for block in pages["api/data.html"].select("pre"))
    assert "The kinds of data that it is made for." in pages["api/methods.html"].get_text()


def test_the_site_holds_no_solution(site, texts, solutions_in):
    assert not [path for path in site.rglob("*") if "instructor" in path.name]
    assert {path.name for path in site.rglob("*.ipynb")} == {path.name for path in LESSONS}
    prose = "".join(text for name, text in texts.items() if not name.startswith("_modules/"))
    assert solutions_in(re.sub(r"(?s)<script.*?</script>|<[^>]*>|&#?\w+;", "", prose)) == []


def test_no_page_asks_for_anything_from_elsewhere(home, texts, open_page):
    page = open_page(home)
    page.on("response", lambda got: got.status < 400 or page.faults.append(f"{got.status} {got.url}"))
    # The pages of source come from one template, so one of them stands for all in the browser.
    for name in [name for name in texts if not name.startswith("_modules/")] + [
        "_modules/midar_lib/losses.html"
    ]:
        page.goto(home + name)
        assert page.faults == [], name
    loads = re.compile(r'<(?:script|img|iframe|link)\b[^>]* (?:src|href)="(?:https?:)?//')
    assert [name for name, text in texts.items() if loads.search(text)] == []

    outside = home.replace("/site/", "/elsewhere.js")  # on the same server, to show that a request is seen
    page.evaluate("address => fetch(address).catch(() => null)", outside)
    assert page.faults == [f"blocked {outside}"]


def test_from_disk_maths_has_its_font_and_search_leads_to_the_source(site, open_page):
    home = f"{site.as_uri()}/"
    page = open_page(home)
    page.goto(home + page_of(next(CHECKOUT.glob("notebooks/06_*.ipynb"))))
    top, bottom = (page.locator("mfrac").first.locator("> *").nth(n).bounding_box() for n in (0, 1))
    assert top["y"] + top["height"] <= bottom["y"]
    assert page.evaluate("document.fonts.ready.then(all => [...all].map(font => font.status))") == ["loaded"]

    page.locator("input.sidebar-search").fill("adaptive_reweighting")
    page.keyboard.press("Enter")
    page.locator("#search-results a[href^='notebooks/06_']").first.wait_for()
    page.locator("#search-results").get_by_text("midar_lib.losses.adaptive_reweighting").click()
    page.locator("[id='midar_lib.losses.adaptive_reweighting'] .viewcode-link").click()
    assert "def adaptive_reweighting(" in page.locator("#adaptive_reweighting").inner_text()
    assert [fault for fault in page.faults if fault.startswith("blocked")] == []


def test_the_map_of_the_code_links_to_the_source(texts):
    links = [link["href"] for link in article(texts["docs/one-batch.html"]).select("a:has(code)")]
    assert "../_modules/midar_lib/training/loop.html" in links


@pytest.mark.parametrize(("lesson", "kind"), [("06", "alpha"), ("07", "rescaling")])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_explorers_fit_the_screen_and_follow_the_pointer(home, open_page, lesson, kind, scheme):
    page = open_page(home, color_scheme=scheme)
    page.goto(home + page_of(LESSONS[int(lesson)]))
    explorers = page.locator(f".midar-{kind}").all()
    for explorer in explorers:
        box, reading = explorer.bounding_box(), explorer.locator(".reading").first
        assert box["height"] <= 720 and box["x"] + box["width"] <= 1280
        ink = re.findall(r"\d+", reading.evaluate("text => getComputedStyle(text).fill"))
        assert (int(ink[0]) > 128) == (scheme == "dark")
        before = reading.text_content()
        explorer.locator(".grip").first.click(position={"x": 90, "y": 200})
        assert reading.text_content() != before
    assert explorers and page.faults == []


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_colab_edition_is_the_lesson_and_one_cell_more(path, site, texts):
    cells = cells_of(site / "downloads" / "colab" / path.name)
    assert "pip" in "".join(cells.pop(1)["source"])
    assert [cell["source"] for cell in cells] == [cell["source"] for cell in cells_of(path)]
    assert f'href="../downloads/colab/{path.name}"' in texts[page_of(path)]


AS_ON_COLAB = """
import pathlib, sys, types
cell, wheel = sys.argv[1:]
uploads = [{"renamed (1).whl": pathlib.Path(wheel).read_bytes()}] if wheel else []
sys.modules["google.colab.files"] = types.SimpleNamespace(upload=uploads.pop)
exec(cell, {})
exec(cell, {})

from midar_lib.experiments import records
assert pathlib.Path(records.__file__).is_relative_to(sys.prefix) and not uploads
assert len(records.read("../data/toy-kitchens.csv"))
"""


@pytest.mark.parametrize("published", [False, True], ids=["uploaded", "fetched from the site"])
def test_the_colab_cell_installs_the_course_and_may_run_twice(site, home, tmp_path, published):
    (wheel,) = site.glob("downloads/*.whl")
    cell = "".join(cells_of(site / "downloads" / "colab" / LESSONS[0].name)[1]["source"])
    if published:
        cell = runpy.run_path(str(CHECKOUT / "website" / "downloads.py"))["setup_cell"](wheel.name, home)
    assert "ipywidgets" not in cell and "timm>=" in cell

    # The new environment sees our packages, as Colab has torch already. It installs only into itself.
    venv.create(prefix := tmp_path / "env")
    paths = sysconfig.get_paths("venv", vars={"base": prefix, "platbase": prefix})
    Path(paths["purelib"], "ours.pth").write_text(sysconfig.get_path("purelib"))
    environment = os.environ | {"PYTHONPATH": "", "PIP_NO_INDEX": "1", "PIP_NO_CACHE_DIR": "1"}
    command = [Path(paths["scripts"], "python"), "-c", AS_ON_COLAB, cell, "" if published else wheel]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
