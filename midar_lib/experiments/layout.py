"""A summary as text: for the terminal, Markdown and LaTeX."""

import math
from collections.abc import Callable

import pandas as pd

from midar_lib import text
from midar_lib.experiments.summary import Summary


def cells(summary: Summary) -> pd.DataFrame:
    """The table as people read it, without the columns that would be empty."""
    rows = summary.rows

    def column(name: str, form: str = "{:.1f}") -> pd.Series:
        return pd.Series(rows.get(name, math.nan), rows.index).map(lambda value: _number(value, form))

    shown = {
        "ours": (column("score") + column("sd_pairs", " ± {:.1f}")).mask(rows.seeds == 0, "not measured"),
        "mAcc": column("macc"),
        "seeds": column("seeds", "{:.0f}"),
        "seed sd": column("sd_seeds"),
        f"vs {summary.reference}": rows.interval.astype(object).fillna(""),
        "on source": column("own"),
        "oracle": column("oracle"),
        "published": column("published", "{:.1f}" if summary.table.kind == "image" else "{:.2f}")
        + column("published_sd", " ± {:.2f}"),
        "published mAcc": column("published_macc", "{:.2f}"),
    }
    return pd.DataFrame({name: values for name, values in shown.items() if values.ne("").any()}).reset_index()


def _number(value: float, form: str = "{:.1f}") -> str:
    return "" if pd.isna(value) else form.format(value)


def plain(table: pd.DataFrame) -> str:
    """Columns of text, aligned on the left."""
    lines = [list(table), *table.astype(str).to_numpy()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def as_text(*summaries: Summary) -> str:
    """Several tables share their notes: a note stands under the last of a series that it concerns."""
    parts = []
    for index, summary in enumerate(summaries):
        later = {note for each in summaries[index + 1 : index + 2] for note in each.notes}
        notes = [note for note in summary.notes if note not in later]
        parts.append("\n".join([summary.table.title, plain(cells(summary)), *notes]))
    return "\n\n".join(parts)


def _lines(table: pd.DataFrame, escape: Callable[[str], str], between: str) -> list[str]:
    return [between.join(map(escape, line)) for line in [list(table), *table.to_numpy()]]


def markdown_table(table: pd.DataFrame) -> str:
    head, *body = _lines(table, text.markdown, " | ")
    return "\n".join(f"| {line} |" for line in [head, " | ".join(["---"] * table.shape[1]), *body])


def as_markdown(summary: Summary) -> str:
    parts = [f"# {text.markdown(summary.table.title)}", markdown_table(cells(summary))]
    parts.append("\n".join(map(text.markdown, summary.notes)))
    for title, scores in (("By pair", summary.by_pair), ("By seed", summary.by_seed)):
        parts += [f"## {title}", markdown_table(scores.map(_number).reset_index(names="method"))]
    return "\n\n".join(parts) + "\n"


def as_latex(summary: Summary) -> str:
    return latex_table(cells(summary), " ".join([f"{summary.table.title}.", *summary.notes]))


def latex_table(table: pd.DataFrame, caption: str) -> str:
    """It needs the booktabs package."""

    def escape(cell: str) -> str:
        return text.latex(cell).replace("±", r"$\pm$").replace("→", r"$\to$")

    head, *body = (rf"{line} \\" for line in _lines(table, escape, " & "))
    caption = escape(caption)
    lines = [r"\begin{table*}", r"\centering\footnotesize", rf"\caption{{{caption}}}"]
    lines += [rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""])
