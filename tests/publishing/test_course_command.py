"""`midar course`, from a wheel that is built and installed here."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from midar_lib import cli
from midar_lib.course import material

CHECKOUT = Path(__file__).parents[2]
LESSON = "notebooks/00_start_here.ipynb"
SMALL_LESSONS = CHECKOUT / "tests" / "browser" / "small_lessons.py"


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sources(text, kind=None):
    cells = json.loads(text)["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if kind in (None, cell["cell_type"]))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    python("-m", "pip", "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The environment of a user who has the wheel and no checkout."""
    packages = tmp_path_factory.mktemp("packages")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", packages, wheel)
    environment = os.environ | {"PYTHONPATH": str(packages)}
    where = "from midar_lib.course import material; print(material.source())"
    assert Path(python("-c", where, env=environment, cwd=packages.parent).strip()).is_relative_to(packages)
    return environment


@pytest.fixture(scope="module")
def course(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    python("-m", "midar_lib", "course", "my course", env=installed, cwd=folder)
    return folder / "my course"


def test_the_wheel_and_the_checkout_write_the_same_course(course, tmp_path):
    material.write(tmp_path)
    written = files_of(course)
    assert written == files_of(tmp_path)
    for pattern in ("notebooks/[0-9]*.ipynb", "notebooks/assignments/*.ipynb", "docs/*.md"):
        assert {path.relative_to(CHECKOUT) for path in CHECKOUT.glob(pattern)} <= set(written)


def test_the_wheel_holds_no_solution(wheel, solutions_in):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        texts = [
            sources(archive.read(name)) if name.endswith(".ipynb") else archive.read(name).decode()
            for name in names
            if name.endswith((".ipynb", ".md", ".py", ".html"))
        ]
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {
        "midar",
        "midar_lib",
        "midar_course",
    }
    assert solutions_in("".join(texts)) == []


def test_the_course_holds_each_file_that_it_links_to_or_reads(course):
    missing = []
    for path in [*course.rglob("*.ipynb"), *course.rglob("*.md")]:
        text = path.read_text(encoding="utf-8")
        prose = re.sub(
            r"(?s)```.*?```|`.*?`", "", sources(text, "markdown") if path.suffix == ".ipynb" else text
        )
        targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
        if path.suffix == ".ipynb":
            targets += re.findall(r"""["'](\.\./[^"'{]+)["']""", sources(text, "code"))
        missing += [target for target in targets if not (path.parent / target).exists()]
    assert set(missing) <= {"../instructor/assignments"}


def test_a_lesson_that_reads_our_records_runs_there(course, installed):
    (lesson,) = course.glob("notebooks/10_*.ipynb")
    run = f"""
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], 4)
notebook.cells.insert(0, nbformat.v4.new_code_cell({SMALL_LESSONS.read_text()!r}))
nbclient.execute(notebook)"""
    python("-c", run, lesson, env=installed, cwd=lesson.parent)


def test_no_file_is_overwritten_and_missing_ones_come_back(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["course", str(tmp_path)])
    (tmp_path / LESSON).write_text("my work")
    (tmp_path / "notebooks" / "notes.txt").write_text("my notes")
    expected = files_of(tmp_path)
    (tmp_path / "docs" / "data.md").unlink()
    capsys.readouterr()

    with pytest.raises(SystemExit, match="0"):
        cli.main(["course", str(tmp_path)])
    assert files_of(tmp_path) == expected
    said = capsys.readouterr().out
    assert said.count("Kept") == 1 and f"Kept your {tmp_path / LESSON}" in said and "Wrote 1 file " in said


def test_nothing_is_written_through_a_link(tmp_path):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / LESSON).symlink_to(tmp_path / "moved.ipynb")
    assert material.write(tmp_path)[1] == [tmp_path / LESSON]
    assert not (tmp_path / "moved.ipynb").exists()


@pytest.mark.parametrize("in_the_way", ["course", "course/docs"])
def test_a_file_in_a_folders_place_is_named(tmp_path, capsys, in_the_way):
    (file := tmp_path / in_the_way).parent.mkdir(exist_ok=True)
    file.write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        cli.main(["course", str(tmp_path / "course")])
    assert f"{file} is a file" in capsys.readouterr().err
    assert list(files_of(tmp_path).values()) == [b"mine"]
