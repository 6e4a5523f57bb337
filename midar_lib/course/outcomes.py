"""What stored records say of one method against others, whether it won or lost."""

from collections.abc import Mapping, Sequence

import pandas as pd

from midar_lib import text
from midar_lib.course.captions import about_records
from midar_lib.course.labels import label
from midar_lib.experiments import layout, records, statistics
from midar_lib.viz import charts, page
from midar_lib.viz.theme import new_figure, palette


def outcome(found: pd.DataFrame, method: str, rival: str) -> str:
    """Who scored higher in unseen domains, and whether the seeds can tell."""
    lead = statistics.lead(found, method, rival)
    ours, theirs = (statistics.grid(found, name).mean().mean() for name in (method, rival))
    verb = "scored above" if lead.difference > 0 else "scored below" if lead.difference < 0 else "tied with"
    metric = "mIoU" if (found.kind == "segmentation").all() else "accuracy"
    whom = label(rival) if label(rival)[0].isupper() else f"the {label(rival)}"
    said = f"{label(method)} {verb} {whom}, with a mean {metric} of {ours:.1f}% against {theirs:.1f}%."
    if lead.seeds < 2:
        return f"{said} With one seed, the uncertainty of that difference is unknown."
    reading = "includes zero, so it may be chance" if lead.low <= 0 <= lead.high else "excludes zero"
    interval = f"from {lead.low:+.1f} to {lead.high:+.1f}"
    return (
        f"{said} Over {lead.seeds} seeds, the 95% interval of the difference runs {interval} and {reading}."
    )


def outcomes(found: pd.DataFrame, method: str, *rivals: str, aim: float | None = None) -> page.Shown:
    """`outcome` against each rival. `aim` is the lead over the first that was hoped for."""
    lines = [outcome(found, method, rival) for rival in rivals]
    if aim is not None:
        met = statistics.lead(found, method, rivals[0]).difference >= aim
        lines.insert(1, f"Its mean lead {'met' if met else 'missed'} our aim of {aim:g} points.")
    first, changes = found.iloc[0], records.shared_changes(found)
    setup = f"**{text.markdown(first.data)}**, preset `{first.preset}`" + f" with `{changes}`" * bool(changes)
    return page.markdown("\n".join([f"{setup}:\n", *(f"- {text.markdown(line)}" for line in lines)]))


def seeds_figure(panels: Mapping[str, pd.DataFrame], variants: Sequence[str] = ()) -> page.Shown:
    """A panel for each set of records, a row for each method, and a dot for each seed's mean score."""
    shown = {
        title: [name for name in variants or found.variant.unique() if name in set(found.variant)]
        for title, found in panels.items()
    }
    sizes = [len(names) for names in shown.values()]
    figure = new_figure(height=0.3 + 0.55 * len(panels) + 0.22 * sum(sizes))
    grid = figure.subplots(len(panels), squeeze=False, sharex=True, height_ratios=sizes)[:, 0]
    for axes, (title, names) in zip(grid, shown.items(), strict=True):
        for row, (name, color) in enumerate(palette(names).items()):
            scores = statistics.grid(panels[title], name).mean()
            axes.plot(
                scores, [row] * len(scores), "o", color=color, mfc=color if len(scores) > 1 else "white"
            )
            if len(scores) > 1:
                axes.plot(scores.mean(), row, "|", color="black", markersize=12)
        axes.set_yticks(range(len(names)), [label(name) for name in names])
        axes.set(title=title, ylim=(len(names) - 0.5, -0.5))
    everything = pd.concat(panels.values())
    metric = "mIoU" if (everything.kind == "segmentation").all() else "accuracy"
    grid[-1].set_xlabel(f"{metric} in unseen domains (%), a dot for each seed")
    has_several = {found.seed.nunique() > 1 for found in panels.values()}
    keys = {True: "A bar is a mean.", False: "A hollow dot is a single seed, whose uncertainty is unknown."}
    key = " ".join(words for several, words in keys.items() if several in has_several)
    return page.captioned(figure, f"{about_records(everything)} {key}")


def curves_figure(curves: pd.DataFrame, found: pd.DataFrame) -> page.Shown:
    """A command's curves.csv: each method's validation score through training, as a mean over its runs."""
    means = curves.pivot_table("validation", "method", "step", sort=False)
    metric = "mIoU" if (found.kind == "segmentation").all() else "accuracy"
    figure, sources = charts.lines(means, "step", f"validation {metric} (%)"), found[~found.unseen]
    counts, runs = sources.groupby("target").tested.first(), curves.run.nunique() // len(means)
    return page.captioned(
        figure,
        f"Stored records of {found.data.iloc[0]}: {counts.sum()} validation samples of {len(counts)} "
        f"domains. Each line is the mean of {runs} runs.",
    )


def rungs(steps: pd.DataFrame, *changes: str) -> page.Shown:
    """What a search's `ladder_steps` say of some changes."""
    rows = [
        (label(name), step.interval, f"{step.accuracy:.1f}", "kept" if step.kept else "dropped")
        for name, step in steps.loc[list(changes)].iterrows()
    ]
    columns = ["change", "lead and 95% interval", "accuracy (%)", "decision"]
    return page.markdown(layout.markdown_table(pd.DataFrame(rows, columns=columns)))
