"""Build the course and the manual as static pages: `python website/build.py DIR`."""

import gc
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import downloads
from sphinx.cmd.build import build_main

from midar_lib.course import material

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent
LIBRARY = CHECKOUT / "midar_lib"
PROJECT_PAGES = ("CHANGELOG.md", "CONTRIBUTING.md")
CORE = ("losses", "augment", "sampling", "models", "methods", "training")  # these come first
COMMANDS = {"__main__", "cli", "assignments"}  # the manual describes their use


def contents(caption: str, pages: Iterable[str]) -> str:
    """A part of the sidebar."""
    return f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n" + "\n".join(pages) + "\n```\n"


def write_front_page(folder: Path, reference: list[str]) -> None:
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")

    def pages(pattern: str) -> list[str]:
        return sorted(path.relative_to(folder).as_posix() for path in folder.glob(pattern))

    # The manual has the order of the README's table, and the pages that it leaves out come last.
    listed = re.findall(r"^\| \[.*?\]\((docs/[\w-]+\.md)\)", readme, re.MULTILINE)
    sidebar = {
        "Lessons": pages("notebooks/*.ipynb"),
        "Assignments": pages("notebooks/assignments/*.ipynb"),
        "Manual": list(dict.fromkeys(listed + pages("docs/*.md"))),
        "API reference": reference,
        "The project": ["data/README.md", *PROJECT_PAGES],
    }
    text = readme + "".join(contents(caption, names) for caption, names in sidebar.items())
    (folder / "index.md").write_text(text, encoding="utf-8")


def write_reference(folder: Path) -> list[str]:
    """A page for `midar_lib`, and one for each package or module in it. Returns the pages' names."""
    parts: dict[str, list[str]] = {"midar_lib": ["midar_lib"], **{name: [] for name in CORE}}
    for path in LIBRARY.rglob("*.py"):
        names = [name for name in path.relative_to(LIBRARY).with_suffix("").parts if name != "__init__"]
        if names and not COMMANDS.intersection(names):
            parts.setdefault(names[0], []).append(".".join(["midar_lib", *names]))
    (folder / "api").mkdir()
    for part, modules in parts.items():
        text = ""
        for number, module in enumerate(sorted(modules)):
            title = module.removeprefix("midar_lib.")
            text += f"{title}\n{('-' if number else '=') * len(title)}\n\n.. automodule:: {module}\n\n"
        (folder / "api" / f"{part}.rst").write_text(text, encoding="utf-8")
    first = ["midar_lib", *CORE]
    return [f"api/{part}" for part in first + sorted(set(parts) - set(first))]


def build(out: Path) -> int:
    """Sphinx sees only a copy of what `midar course` writes, so it cannot publish a solution."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "course"
        material.write(folder)
        for name in PROJECT_PAGES:
            shutil.copy(CHECKOUT / name, folder)
        lessons = sorted(folder.glob("notebooks/*.ipynb"))
        wheel = downloads.write(lessons, out / "downloads", os.environ.get("SITE_URL", ""))
        for lesson in lessons:
            downloads.offer(lesson, wheel)
        write_front_page(folder, write_reference(folder))
        options = ["--quiet", "--fail-on-warning", "--conf-dir", str(HERE)]
        # The pages are made in the scratch folder, because MyST-NB leaves working files beside them.
        pages = f"{scratch}/pages"
        status = build_main([*options, "--doctree-dir", f"{scratch}/doctrees", str(folder), pages])
        if Path(pages).is_dir():
            shutil.copytree(pages, out, dirs_exist_ok=True)
    return status


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    gc.disable()  # with torch loaded, looking for garbage takes much of the build's time
    if status := build(Path(sys.argv[1])):
        sys.exit(status)
    print(f"Open {Path(sys.argv[1]) / 'index.html'} in a browser.")
