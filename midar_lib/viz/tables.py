"""A paper's table as a figure."""

import numpy as np
from matplotlib.figure import Figure

from midar_lib.experiments.summary import Summary
from midar_lib.viz.theme import COLORS, new_figure, themed


@themed
def table_figure(summary: Summary) -> Figure:
    """Left, each method's score on unseen domains. Right, its lead over the first row: ours and published."""
    rows = summary.rows[summary.rows.variant.notna()]
    y = np.arange(len(rows))
    colors = [COLORS.get(name, "#444444") for name in rows.variant]
    figure = new_figure(height=1.9 + 0.32 * len(rows))
    scores, leads = figure.subplots(1, 2, sharey=True)

    scores.scatter(rows.score, y, 260, colors, marker="|", linewidths=3)
    seeds = summary.by_seed.to_numpy(float)
    scores.plot(seeds.ravel(), y.repeat(seeds.shape[1]), ".", color="black", markersize=4, label="one seed")
    scores.axvline(summary.floor, color="black", linestyle=":", linewidth=1, label="commonest class")
    for row in y[rows.seeds == 0]:
        scores.text(
            0.5, row, "not measured", transform=scores.get_yaxis_transform(), ha="center", va="center"
        )
    metric = "mIoU" if summary.table.kind == "segmentation" else "accuracy"
    scores.set(xlabel=f"{metric}, unseen (%)", ylim=(len(rows) - 0.5, -0.5))
    scores.set_yticks(y, rows.index)

    leads.axvline(0, color="black", linewidth=1)
    leads.hlines(y, rows.low, rows.high, colors, linewidth=2)
    is_single = (rows.difference.notna() & rows.low.isna()).to_numpy()
    fills = ["white" if single else color for single, color in zip(is_single, colors, strict=True)]
    leads.scatter(rows.difference, y, 36, fills, edgecolors=colors, zorder=3)
    if rows.low.notna().any():
        leads.plot([], [], "o-", color="#444444", label="ours, 95% interval")
    if is_single.any():
        leads.plot([], [], "o", color="#444444", mfc="white", label="ours, one seed: uncertainty unknown")
    if rows.published.notna().any():
        published = (rows.published - rows.published.iloc[0]).iloc[1:]
        leads.plot(
            published, y[1:] + 0.25, "D", color="black", fillstyle="none", markersize=5, label="published"
        )
    leads.set(xlabel=f"lead over {summary.reference} (points)")

    figure.suptitle(f"{summary.table.title}\nours on {summary.data}", fontsize=11)
    figure.legend(loc="outside lower center", ncols=4)
    return figure
