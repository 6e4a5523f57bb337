"""Things that a lesson puts on its page, in forms that JupyterLab and GitHub show alike."""

import inspect
import textwrap
from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Shown:
    """One output of a cell. `text` stands in where the other forms cannot be shown."""

    text: str
    forms: dict[str, Any] = field(default_factory=dict, repr=False)  # by MIME type
    width: int | None = None  # of a picture, in the page's pixels

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        metadata = {"image/png": {"width": self.width}} if self.width else {}
        return {"text/plain": self.text, **self.forms}, metadata


def show_source(*definitions: Any) -> Shown:
    """The library's own code for some functions or classes, so that no lesson keeps a copy."""
    parts, module = [], None
    for definition in definitions:
        if definition.__module__ != module:
            module = definition.__module__
            parts.append(f"# {module.replace('.', '/')}.py")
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
