"""What nbval does not see: that every lesson is committed executed and readable, and how lessons are run."""

import ast
import dis
import inspect
import io
import re
from collections import Counter
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import torch
import typer
from nbformat.v4 import new_code_cell, new_notebook
from nbval.plugin import get_sanitize_patterns
from PIL import Image

from midar_lib import DataError, SettingError, methods
from midar_lib.course import Lesson, runner
from midar_lib.course.captions import gap
from midar_lib.data.toy import KITCHENS, toy_kitchens
from midar_lib.viz.explorer import WIDGET_VIEW
from midar_lib.viz.page import measured

ROOT = Path(__file__).parents[1]
LESSONS = runner.find_lessons(root=ROOT)
every_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def cells(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


@every_lesson
def test_lesson_was_run_from_top_to_bottom(path):
    code = cells(path, "code")
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell.outputs]
    assert not [
        output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"
    ]


@every_lesson
def test_lesson_reads_without_a_kernel(path):
    forms = [output.data for cell in cells(path, "code") for output in cell.outputs if "data" in output]
    assert sum("image/png" in form for form in forms) >= 3
    assert not any(WIDGET_VIEW in form for form in forms)
    assert "widgets" not in nbformat.read(path, as_version=4).metadata
    assert path.stat().st_size < 1_500_000


@every_lesson
def test_lesson_checks_its_claims_and_hides_no_output_from_nbval(path):
    code = cells(path, "code")
    assert any(re.search(r"^\s*assert |\.expect\(", cell.source, re.MULTILINE) for cell in code)
    assert not any("nbval" in f"{cell.source} {cell.metadata}".lower() for cell in code)


@every_lesson
def test_links_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in cells(path, "markdown"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (path.parent / target).exists()] == []


@every_lesson
def test_every_prediction_has_a_folded_answer(path):
    page = "\n".join(
        cell.source + "".join(each.get("data", {}).get("text/html", "") for each in cell.get("outputs", ()))
        for cell in nbformat.read(path, as_version=4).cells
    )
    questions = page.split("**Predict.**")[1:]
    assert questions and [text[:60] for text in questions if "<details><summary>Answer" not in text] == []


@every_lesson
def test_the_code_that_words_an_answer_is_folded_in_jupyterlab_and_on_the_site(path):
    for cell in cells(path, "code"):
        is_folded = cell.metadata.get("jupyter", {}).get("source_hidden", False)
        assert is_folded == ("hide-input" in cell.metadata.get("tags", ())) == ("page.answer(" in cell.source)


@every_lesson
def test_every_figure_names_its_data_split_and_count(path):
    for cell in cells(path, "code"):
        if not re.search(r"diagrams\.|pipeline\(", cell.source):
            for form in (output.data for output in cell.outputs if "image/png" in output.get("data", {})):
                text = form["text/plain"]
                assert re.search(r"(?i)toy|epic|pacs|camvid|lips|my-videos", text), text
                assert re.search(r"\b(test|validation|training|split)\b", text), text
                assert re.search(r"\d (\w+ )?(clip|image|domain)", text), text


@every_lesson
def test_no_cell_changes_what_another_cell_reads(path):
    """So a cell gives the same result whenever it runs, once the cells above it have run."""
    sources = [cell.source.removeprefix("%%capture") for cell in cells(path, "code")]
    codes = [compile(source, "cell", "exec") for source in sources]

    def names_in(code, *operations):
        own = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
        return own.union(*(names_in(each, *operations) for each in code.co_consts if inspect.iscode(each)))

    bound = [
        {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_NAME"} for code in codes
    ]
    times = Counter(name for names in bound for name in names)
    for source, code, names in zip(sources, codes, bound, strict=True):
        assert [
            name for name in names_in(code, "LOAD_NAME", "LOAD_GLOBAL") - names if times[name] > 1
        ] == [], source
        changed = [
            node.value.id
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.value, ast.Name)
            if not isinstance(node.ctx, ast.Load)
        ]
        assert [name for name in changed if name in times and name not in names] == [], source


def test_the_fourth_teacher_may_be_renamed_and_is_previewed_as_it_trains():
    code = [cell.source for cell in cells(*runner.find_lessons(["08"], ROOT), "code")]
    definition, preview = (next(each for each in code if mark in each) for mark in ("class Wall", "view 1"))
    lesson = Lesson(toy_kitchens(per_class=(1, 1, 1)))
    names = {"lesson": lesson, "few": lesson.data.split("D1", "train"), "student": "training"}
    names["library"] = methods.Baseline(methods.Task(lesson.recipe("baseline").architecture))
    for source in (code[1], definition, definition.replace("WallpaperTeacher", "Patch"), preview):
        exec(source, names)
    assert names["MyTeacher"].__name__ == "Patch"
    assert names["views"].shape[-2:] == torch.Size([lesson.settings.size] * 2)


def test_the_map_lists_every_lesson():
    prose = "\n".join(cell.source for cell in cells(LESSONS[0], "markdown"))
    assert [path.name for path in LESSONS[1:] if f"]({path.name})" not in prose] == []


@every_lesson
def test_figures_are_those_of_the_saved_lesson(path):
    for name, png in runner.figures_of(nbformat.read(path, as_version=4)).items():
        assert (ROOT / "figures" / f"{name}.png").read_bytes() == png


def sanitized(text):
    for pattern, replacement in get_sanitize_patterns((ROOT / "tests" / "nbval_sanitize.cfg").read_text()):
        text = re.sub(pattern, replacement, text)
    return text


def test_only_trained_digits_are_left_out_of_the_comparison():
    assert sanitized("≈9.5% of 240, ≈-0.25") == sanitized("≈100% of 240, ≈3")
    assert sanitized("≈9.5% of 240") != sanitized("≈9.5% of 241")
    assert sanitized("≈9.5") != sanitized("≈nan")
    assert sanitized(gap(2.0)) == sanitized(gap(-30.0))
    assert sanitized("2 points above") != sanitized("2 points below")

    def table(value, column="D2"):
        return sanitized(measured(pd.DataFrame({column: [value]}, ["midar"]), "accuracy").forms["text/html"])

    assert table(7.0) == table(-99.5)
    assert table(7.0) != table(7.0, "D3")
    assert table(7.0) != table(float("nan"))


def write_lesson(root, *sources):
    path = root / "notebooks" / "42_trial.ipynb"
    path.parent.mkdir()
    code = [new_code_cell(source, metadata={"tags": ["figure:trial"]}) for source in sources]
    nbformat.write(new_notebook(cells=code, metadata={"widgets": {}}), path)
    return path


def test_the_runner_saves_pictures_in_place_of_widgets(tmp_path):
    path = write_lesson(
        tmp_path,
        "import io, PIL.Image; png = io.BytesIO(); PIL.Image.new('RGB', (7, 5)).save(png, 'png')",
        f"display({{'image/png': png.getvalue(), '{WIDGET_VIEW}': {{'model_id': 'a'}}}}, raw=True)",
    )
    runner.run_lesson(path)
    saved = nbformat.read(path, as_version=4)
    assert [cell.execution_count for cell in saved.cells] == [1, 2]
    assert list(saved.cells[1].outputs[0].data) == ["image/png"]
    assert "widgets" not in saved.metadata and "execution" not in saved.cells[0].metadata
    assert Image.open(io.BytesIO((tmp_path / "figures" / "trial.png").read_bytes())).size == (7, 5)


def test_a_failing_lesson_is_left_as_it_was(tmp_path, monkeypatch, capsys):
    path = write_lesson(tmp_path, "1", "assert False, 'a false claim'")
    before = path.read_bytes()
    monkeypatch.setattr(runner, "find_lessons", lambda names: [path])
    with pytest.raises(typer.Exit) as stopped:
        runner.main()
    assert stopped.value.exit_code == 1 and path.read_bytes() == before
    assert "a false claim" in capsys.readouterr().err


def test_lessons_are_found_by_number_name_or_path():
    first = LESSONS[0]
    assert runner.find_lessons(["0", "00", first.stem, f"notebooks/{first.name}"], ROOT) == [first] * 4
    with pytest.raises(SettingError, match="Unknown lesson '99'.*00_start_here"):
        runner.find_lessons(["99"], ROOT)


def test_ranges_are_asserted_only_for_the_lesson_as_written():
    with pytest.raises(AssertionError, match="the claim"):
        Lesson().expect(False, "the claim")
    for other in (Lesson(seed=1), Lesson(source="D2"), Lesson(preset="standard"), Lesson(epochs=1)):
        other.expect(False, "the claim")


def test_own_data_keeps_the_toy_kitchens_for_the_toy_parts():
    lesson = Lesson(toy_kitchens(kitchens={"a": KITCHENS["D1"], "b": KITCHENS["D2"]}, per_class=(1, 1, 1)))
    assert (lesson.source, lesson.targets, lesson.is_default) == ("a", ("b",), False)
    assert lesson.toy.is_default and lesson.toy.toy is lesson.toy


def test_unfit_data_is_refused_at_the_top():
    with pytest.raises(DataError, match="needs video data"):
        Lesson("toy:images")
    with pytest.raises(DataError, match="two or more domains"):
        Lesson(toy_kitchens(kitchens={"only": KITCHENS["D1"]}, per_class=(1, 1, 1)))
