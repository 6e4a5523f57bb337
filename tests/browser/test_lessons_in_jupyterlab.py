"""Every lesson in a real JupyterLab: run it, run its cells again backwards, save it, and open it again."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import nbformat
import pytest

from midar_lib.course.runner import find_lessons
from midar_lib.viz.saving import ONLY_A_PICTURE, WIDGET_VIEW

ROOT = Path(__file__).parents[2]
SMALL = Path(__file__).with_name("small_lessons.py")
IN_BROWSER = ".midar-alpha, .midar-rescaling"
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # or cells out of view are not drawn
    "apputils-extension/themes": {"theme": "JupyterLab Dark"},
    "docmanager-extension/plugin": {"autosave": False},
}


class Lab:
    def __init__(self, page, root):
        self.page, self.root = page, root

    def do(self, code, argument=None):
        """Run JavaScript with the `app` and its open notebook's `panel`."""
        start = "const app = window.jupyterapp, panel = app.shell.currentWidget;"
        return self.page.evaluate(f"async (argument) => {{ {start} {code} }}", argument)

    def open(self, path):
        self.do(
            """const opened = await app.commands.execute('docmanager:open', {path: argument});
            await Promise.all([opened.revealed, opened.context.ready, opened.sessionContext.ready]);
            window.kernel = opened.sessionContext.session.kernel;""",
            path,
        )
        self.page.wait_for_function("kernel.connectionStatus === 'connected'")
        self.do("await kernel.requestKernelInfo()")

    def close(self):
        self.do("await panel.sessionContext.shutdown(); panel.context.model.dirty = false; panel.dispose();")

    def outputs(self):
        cells = self.do("return panel.context.model.toJSON().cells")
        return [output for cell in cells for output in cell.get("outputs", ())]

    def errors(self):
        return [(each["ename"], each["evalue"]) for each in self.outputs() if each["output_type"] == "error"]


@pytest.fixture(scope="module")
def lab(new_page, tmp_path_factory):
    """A server of its own on the loopback address, which neither reads nor changes the reader's settings."""
    root, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    for folder in ("notebooks", "data"):
        shutil.copytree(ROOT / folder, root / folder, ignore=shutil.ignore_patterns("prepared"))
    for name, values in SETTINGS.items():
        file = root / "CONFIG/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    folders = {f"JUPYTER_{kind}_DIR": str(root / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, *offline],
        cwd=root,
        env=os.environ | folders | {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_PATH": str(ROOT / "jupyter")},
    )
    try:
        deadline = time.monotonic() + 240
        while not (found := [f for f in root.glob("RUNTIME/jpserver-*.json") if f.stat().st_size]):
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        page = new_page()
        page.goto(f"{json.loads(found[0].read_text())['url']}lab?token={token}")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("window.jupyterapp.restored.then(() => {})")
        yield Lab(page, root)
    finally:
        server.terminate()
        server.wait()


def test_installing_the_package_installs_the_configuration_that_these_tests_use():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert wheel["shared-data"]["jupyter"] == "etc/jupyter"


def test_an_untrusted_lesson_shows_pictures_of_its_explorers(lab):
    shutil.copy(*find_lessons(["07"], ROOT), lab.root / "untrusted.ipynb")
    lab.open("untrusted.ipynb")
    try:
        picture = lab.page.get_by_alt_text("The rescaling-factor explorer")
        picture.wait_for()
        assert picture.evaluate("async (image) => (await image.decode(), image.naturalWidth)") > 800
        assert "function" not in picture.locator("..").inner_text()
    finally:
        lab.close()


@pytest.mark.parametrize("path", find_lessons(root=ROOT), ids=lambda path: path.stem)
def test_a_lesson_runs_in_any_order_and_stays_whole_when_saved(lab, path):
    page, name = lab.page, f"notebooks/{path.name}"
    lab.open(name)
    try:
        reply = lab.do(
            """const {kernel} = panel.sessionContext.session;
            return (await kernel.requestExecute({code: argument}).done).content;""",
            f"__import__('runpy').run_path({str(SMALL)!r});",
        )
        assert reply["status"] == "ok"
        lab.do("await app.commands.execute('notebook:run-all-cells')")
        assert lab.errors() == []
        counts = lab.do(
            """const counts = [];
            for (const [index, cell] of [...panel.content.widgets.entries()].reverse()) {
              if (cell.model.type !== 'code') continue;
              panel.content.deselectAll();
              panel.content.activeCellIndex = index;
              await app.commands.execute('notebook:run-cell');
              counts.push(cell.model.executionCount);
            }
            return counts;"""
        )
        assert lab.errors() == []
        assert counts == sorted(counts) and counts[0] > len(counts)

        forms = [output["data"] for output in lab.outputs() if "data" in output]
        widgets = sum(WIDGET_VIEW in form for form in forms)
        in_browser = sum("<script>" in "".join(form.get("text/html", "")) for form in forms)
        page.wait_for_function("n => document.querySelectorAll('img.widget-image').length === n", arg=widgets)
        if widgets:
            move_a_slider(page)
        lab.do("await panel.context.save()")
    finally:
        lab.close()

    cells = nbformat.read(lab.root / name, as_version=4).cells
    saved = [output.data for cell in cells for output in cell.get("outputs", ()) if "data" in output]
    assert len(saved) == len(forms) and not any(WIDGET_VIEW in form for form in saved)
    assert sum(ONLY_A_PICTURE in form["text/plain"] and "image/png" in form for form in saved) == widgets

    lab.open(name)
    try:
        pictures = sum("image/png" in form for form in saved) - in_browser
        page.wait_for_function(
            "n => document.querySelectorAll('.jp-RenderedImage img').length === n", arg=pictures
        )
        assert "model not found" not in page.locator(".jp-Notebook").inner_text()
        assert page.locator(IN_BROWSER).count() == in_browser
        for explorer in page.locator(IN_BROWSER).all():
            check_in_the_dark_theme(page, explorer)
    finally:
        lab.close()


def move_a_slider(page):
    widget = page.locator(".widget-vbox:has(img.widget-image)").first
    address = widget.locator("img").get_attribute("src")
    track = widget.locator(".noUi-base").last
    whole, handle = track.bounding_box(), track.locator(".noUi-handle").bounding_box()
    far_side = 0.8 if handle["x"] < whole["x"] + whole["width"] / 2 else 0.2
    track.click(position={"x": far_side * whole["width"], "y": 1})
    widget.locator(f"img:not([src='{address}'])").wait_for()


def check_in_the_dark_theme(page, explorer):
    """It fits the notebook's window, its text is light, and it follows the pointer."""
    explorer.locator("svg.drawing").wait_for()
    assert explorer.bounding_box()["height"] <= page.locator(".jp-Notebook").bounding_box()["height"]
    reading = explorer.locator(".reading").first
    assert reading.evaluate("text => getComputedStyle(text).fill").startswith(("rgb(255", "rgba(255"))
    drawing = explorer.locator("svg.drawing")
    before = drawing.text_content()
    explorer.locator(".grip").first.click(position={"x": 90, "y": 200})
    assert drawing.text_content() != before
