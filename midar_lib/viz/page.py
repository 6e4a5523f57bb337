"""Things that a lesson puts on its page, in forms that JupyterLab and GitHub show alike."""

import inspect
import io
import sys
import textwrap
from dataclasses import dataclass, field
from functools import cache
from html import escape
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from midar_lib.viz.theme import PAGE_DPI, as_png


@dataclass(frozen=True)
class Shown:
    """One output of a cell. `text` stands in where the other forms cannot be shown."""

    text: str
    forms: dict[str, Any] = field(default_factory=dict, repr=False)  # by MIME type
    width: int | None = None  # of a picture, in the page's pixels

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        metadata = {"image/png": {"width": self.width}} if self.width else {}
        return {"text/plain": self.text, **self.forms}, metadata


@cache
def font(pixels: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(findfont("DejaVu Sans"), pixels)


def with_caption(picture: Image.Image, text: str, pixels: int = 12) -> Image.Image:
    """The picture with some lines of text below it. They stay with it when it is copied."""
    if not text:
        return picture
    lines, step = textwrap.wrap(text, max(8, int(picture.width / (0.56 * pixels)))), round(1.3 * pixels)
    sheet = Image.new("RGB", (picture.width, picture.height + step * len(lines) + pixels // 2), "white")
    sheet.paste(picture)
    for number, line in enumerate(lines):
        ImageDraw.Draw(sheet).text((4, picture.height + 3 + number * step), line, "#555555", font(pixels))
    return sheet


def captioned(figure: Figure, about: str, title: str = "A figure") -> Shown:
    """A figure that says what it rests on: which data, which split and how many samples."""
    picture = with_caption(Image.open(io.BytesIO(as_png(figure, PAGE_DPI))).convert("RGB"), about, 14)
    picture.save(png := io.BytesIO(), "png")
    return Shown(f"{title}. {about}", {"image/png": png.getvalue()}, round(100 * figure.get_figwidth()))


def markdown(text: str) -> Shown:
    return Shown("Text", {"text/markdown": text})


def answer(text: str) -> Shown:
    """An answer that a cell has computed, folded until the reader opens it."""
    html = f"<details><summary>Answer</summary><p>{escape(text)}</p></details>"
    return Shown(f"Answer: {text}", {"text/html": html})


def show_source(*definitions: Any) -> Shown:
    """The library's own code for some functions or classes, so that no lesson keeps a copy."""
    parts, module = [], None
    for definition in definitions:
        if definition.__module__ != module:
            module = definition.__module__
            parts.append(
                f"# {module.replace('.', '/')}{'/__init__' * hasattr(sys.modules[module], '__path__')}.py"
            )
        parts.append(textwrap.dedent(inspect.getsource(definition)))
    names = ", ".join(definition.__qualname__ for definition in definitions)
    return Shown(f"The source of {names}", {"text/markdown": "```python\n" + "\n".join(parts) + "```"})


def measured(table: pd.DataFrame, caption: str, digits: int = 1) -> Shown:
    """A table of trained numbers. The tests compare its names and shape, and leave out its digits."""
    head = "".join(f"<th>{escape(str(name))}</th>" for name in ["", *table.columns])
    rows = [
        f"<tr><th>{escape(str(name))}</th>"
        + "".join(f'<td class="measured">{value:.{digits}f}</td>' for value in values)
        + "</tr>"
        for name, values in table.iterrows()
    ]
    title = f"This run: {caption}"
    body = "\n".join(rows)
    html = (
        f"<p><em>{escape(title)}</em></p><table><thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table>"
    )
    return Shown(title, {"text/html": html})
