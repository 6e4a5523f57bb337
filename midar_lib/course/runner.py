"""Run lessons in fresh kernels, save them with their outputs, and remake figures/ from them."""

import base64
import os
import tempfile
import time
from pathlib import Path
from typing import Annotated

import nbformat
import typer
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from traitlets.config import Config

from midar_lib.errors import MidarError, SettingError
from midar_lib.storage import atomic
from midar_lib.viz.saving import WIDGET_VIEW

CHECKOUT = Path(__file__).resolve().parents[2]
FIGURE_TAG = "figure:"  # a cell tagged figure:NAME gives figures/NAME.png
ENCRYPTED = Config({"KernelManager": {"transport_encryption": "auto"}})  # or each kernel prints a warning
METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def find_lessons(names: list[str] | None = None, root: Path = CHECKOUT) -> list[Path]:
    """Every lesson in order, or those named by number, name or path."""
    lessons = sorted((root / "notebooks").glob("[0-9][0-9]_*.ipynb"))
    if not lessons:
        raise SettingError(
            f"There are no lessons in {root / 'notebooks'}. Run this from a checkout's install."
        )
    chosen = []
    for name in names or ():
        found = [path for path in lessons if Path(name).stem.zfill(2) in (path.stem, path.stem[:2])]
        if not found:
            raise SettingError(f"Unknown lesson '{name}'. Choose from: {', '.join(p.stem for p in lessons)}.")
        chosen += found
    return chosen or lessons


def run_lesson(path: Path, env: dict[str, str] | None = None) -> None:
    """The file is replaced only if every cell ran."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook, kernel_name="python3", record_timing=False, store_widget_state=False, config=ENCRYPTED
    )
    client.execute(cwd=str(path.parent), env=os.environ | (env or {}))
    tidy(notebook)
    with atomic(path) as partial:
        partial.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
    for name, png in figures_of(notebook).items():
        with atomic(path.parents[1] / "figures" / f"{name}.png") as partial:
            partial.write_bytes(png)


def tidy(notebook: NotebookNode) -> None:
    """Leave what reads well without a kernel: a saved widget would show an error in place of its picture."""
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        for output in cell.get("outputs", ()):
            output.get("data", {}).pop(WIDGET_VIEW, None)


def figures_of(notebook: NotebookNode) -> dict[str, bytes]:
    return {
        tag.removeprefix(FIGURE_TAG): base64.b64decode(output.data["image/png"])
        for cell in notebook.cells
        for tag in cell.metadata.get("tags", ())
        for output in cell.get("outputs", ())
        if tag.startswith(FIGURE_TAG) and "image/png" in output.get("data", {})
    }


def main(
    lessons: Annotated[list[str] | None, typer.Argument(help="Numbers or names. Default: all.")] = None,
    retrain: Annotated[bool, typer.Option(help="Start without stored runs, in a temporary folder.")] = False,
) -> None:
    """Run lessons afresh, in place, and remake the pictures in figures/."""
    try:
        paths = find_lessons(lessons)
    except MidarError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
        for path in paths:
            started = time.perf_counter()
            try:
                run_lesson(path, {"MIDAR_HOME": empty} if retrain else None)
            except CellExecutionError as error:
                typer.echo(f"{error}\n{path.name} failed, and is left as it was.", err=True)
                raise typer.Exit(1) from None
            typer.echo(f"{path.stem:<36}{time.perf_counter() - started:5.0f} s")
