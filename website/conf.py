"""Sphinx's settings. build.py gathers the pages that they apply to."""

import re
import sys
from dataclasses import is_dataclass
from importlib.resources import files
from pathlib import Path
from types import FunctionType

from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx

sys.path.append(str(Path(__file__).parent))

project = html_title = "MIDAR"
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
    "site_links",
    "site_maths",
]
suppress_warnings = ["ref.python"]  # a class that its package imports is listed under both names

myst_enable_extensions = ["dollarmath", "amsmath", "strikethrough"]
myst_dmath_double_inline = True  # as in Jupyter, $$ may stand inside a paragraph
myst_heading_anchors = 4
highlight_language = "text"  # for a block that names no language
smartquotes = False  # it would turn an option's -- into a dash

nb_execution_mode = "off"
nb_merge_streams = True
nb_render_markdown_format = "myst"  # the default has no tables
nb_code_prompt_show, nb_code_prompt_hide = "Show the code", "Hide the code"
# A widget needs a kernel and scripts from elsewhere, so the page shows its saved picture.
nb_ipywidgets_js: dict[str, dict[str, str]] = {}
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]

default_role = "code"  # docstrings quote names as Markdown does
add_module_names = False
autodoc_default_options = {"members": True, "undoc-members": True, "show-inheritance": True}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True  # a default such as `map` would otherwise break its signature
autodoc_inherit_docstrings = False  # else each `forward` repeats torch's text
python_use_unqualified_type_names = True
viewcode_follow_imported_members = False  # or the source would link back under the importing module
toc_object_entries = False  # with them, the sidebars take more time than the pages
maximum_signature_line_length = 100

html_theme = "furo"
html_theme_options: dict[str, list[str]] = {"top_of_page_buttons": []}
html_math_renderer = "mathml"
html_static_path = ["static", str(files("ziamath") / "fonts" / "STIXTwoMath-Regular.ttf")]
html_css_files = ["course.css"]
html_copy_source = html_show_copyright = False
copybutton_selector = ":not(.cell_output) > div > div.highlight > pre"


def escaped(line: str) -> str:
    """Outside `code`, reStructuredText would take *, | and a final _ for markup."""
    return re.sub(r"(`[^`]*`)|[*|]|_\b", lambda found: found[1] or f"\\{found[0]}", line)


def as_plain_text(
    app: Sphinx, kind: str, name: str, thing: object, options: object, lines: list[str]
) -> None:
    """The docstrings are plain text, and Sphinx reads reStructuredText."""
    if lines and lines[0].startswith("Alias for field number"):  # Python writes this for a named tuple
        lines.clear()
    elif any(re.search(r"\S {2,}\S", line) for line in lines[1:]):  # a literal block keeps columns aligned
        lines[:] = [escaped(lines[0]), "", "::", "", *(f"    {line}" for line in lines[1:])]
    else:
        lines[:] = map(escaped, lines)


def is_left_out(app: Sphinx, kind: str, name: str, thing: object, *_: object) -> bool | None:
    """Leave out a command's entry point, and the method that matplotlib adds to each subclass."""
    is_foreign = isinstance(thing, FunctionType) and not thing.__module__.startswith("midar_lib")
    return name == "main" or is_foreign or None


def without_fields(app: Sphinx, kind: str, name: str, thing: object, *_: object) -> tuple[str, None] | None:
    """A dataclass's fields are listed below its name, and Sphinx cannot parse their default factories."""
    return ("", None) if kind == "class" and is_dataclass(thing) else None


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("autodoc-process-docstring", as_plain_text)
    app.connect("autodoc-skip-member", is_left_out)
    app.connect("autodoc-process-signature", without_fields)
