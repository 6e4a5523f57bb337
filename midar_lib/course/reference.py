"""Lesson 10's tables, figures and sentences. All are computed from records, so they follow a new sweep."""

from dataclasses import asdict
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from midar_lib.course.captions import about_records
from midar_lib.course.labels import label
from midar_lib.experiments import claims, layout, records, statistics, summary, tables
from midar_lib.training.presets import PRESETS
from midar_lib.viz import charts, page
from midar_lib.viz.theme import COLORS, INK, WRONG, new_figure


class Reference:
    """The records of one `midar reproduce`. The figures are of its video methods."""

    def __init__(self, found: pd.DataFrame) -> None:
        self.found, self.video = found, found[found.kind == "video"]
        grids = {name: statistics.grid(self.video, name) for name in self.video.variant.unique()}
        self.grids = {name: scores for name, scores in grids.items() if not scores.empty}
        self.overview = pd.DataFrame({name: self._row(name) for name in self.grids}).T
        self.floor = self.video[self.video.unseen].groupby(["source", "target"]).floor.mean().mean()
        self.summaries = {
            name: summary.summarise(found, table)
            for name, table in tables.TABLES.items()
            if table.kind in set(found.kind)
        }

    def _row(self, name: str) -> dict[str, float]:
        return statistics.spreads(self.grids[name]) | {
            "unseen": self.grids[name].mean().mean(),
            "source": statistics.grid(self.video, name, unseen=False).mean().mean(),
            "oracle": statistics.grid(self.video, name, "oracle").mean().mean(),
        }

    def setups(self) -> page.Shown:
        """How each kind of data was run, and what the video preset would have had."""
        changes = {kind: records.shared_changes(rows) for kind, rows in self.found.groupby("kind")}
        setups = self.found.assign(changes=self.found.kind.map(changes))
        setups = setups.groupby(["kind", "data", "preset", "changes"], as_index=False).agg(
            methods=("variant", "nunique"), seeds=("seed", "nunique"), runs=("run", "nunique")
        )
        preset, changed = self.video.preset.iloc[0], records.settings_in(changes["video"])
        usual = [f"`{k}={value}`" for k, value in asdict(PRESETS[preset]["video"]).items() if k in changed]
        note = f"On video, the `{preset}` preset would have had {', '.join(usual)}." if usual else ""
        return page.markdown(f"{layout.markdown_table(setups.astype(str))}\n\n{note}")

    def _dots(self, x: str, y: str) -> Axes:
        """A dot for each method, and the line on which both axes are equal."""
        axes = new_figure(height=3.4).subplots()
        axes.plot(self.overview[x], self.overview[y], "o", color=INK, fillstyle="none", label="other methods")
        for name in self.overview.index.intersection(list(COLORS)):
            axes.plot(*self.overview.loc[name, [x, y]], "o", color=COLORS[name], ms=9, label=label(name))
        axes.axline((0, 0), slope=1, color=INK, linestyle=":", linewidth=1, label="equal")
        return axes

    def _shown(self, axes: Axes, legend: Any = "outside right upper") -> page.Shown:
        axes.figure.legend(loc=legend)
        return page.captioned(axes.figure, about_records(self.video))  # type: ignore[arg-type]

    def spreads_figure(self) -> page.Shown:
        axes = self._dots("sd_pairs", "sd_seeds")
        axes.set(xlabel="deviation over pairs (points)", ylabel="deviation over seeds (points)")
        axes.set(xlim=(0, None), ylim=(0, None))
        return self._shown(axes)

    def spreads_answer(self) -> page.Shown:
        both = self.overview.dropna(subset="sd_seeds")
        if both.empty:
            return page.answer("These records have one seed, so they give no spread over seeds.")
        return page.answer(
            f"In these records, the median deviation is {both.sd_pairs.median():.1f} points over pairs and "
            f"{both.sd_seeds.median():.1f} over seeds. The deviation over pairs is the larger for "
            f"{(both.sd_pairs > both.sd_seeds).sum()} of {len(both)} methods."
        )

    def floor_figure(self) -> page.Shown:
        axes = self._dots("source", "unseen")
        axes.axhline(self.floor, color=INK, linestyle="--", linewidth=1, label="floor")
        axes.set(xlabel="accuracy in the source domain (%)", ylabel="accuracy in unseen domains (%)")
        axes.set(xlim=(0, 102), ylim=(0, 102))
        return self._shown(axes)

    def floor_result(self) -> page.Shown:
        def named(chosen: pd.Series) -> str:
            return "; ".join(f"*{label(name)}*" for name in chosen.index[chosen]) or "none"

        rows, (source, unseen) = self.overview, self.overview.loc["baseline", ["source", "unseen"]]
        return page.markdown(
            f"In these records the floor is **{self.floor:.1f}%**. The baseline scores {source:.1f}% in its "
            f"source domain and {unseen:.1f}% in unseen domains.\n\n"
            f"- Below the floor plus 5 points, in unseen domains: {named(rows.unseen < self.floor + 5)}.\n"
            f"- More than 10 points behind the baseline in the source: {named(rows.source < source - 10)}."
        )

    def tables(self, *names: str) -> page.Shown:
        return page.markdown("\n\n".join(map(self._table, names)))

    def _table(self, name: str) -> str:
        title = f"**{tables.TABLES[name].title}**"
        if name not in self.summaries:
            return f"{title}\n\nThese records hold no runs for it."
        table, rows = self.summaries[name], self.summaries[name].rows
        cells = layout.cells(table).drop(columns="oracle", errors="ignore")
        reading = (
            f"Intervals wholly above zero: {(rows.low > 0).sum()} of {rows.low.count()}. "
            f"Wholly below zero: {(rows.high < 0).sum()}. "
        ) * bool(rows.low.count()) + f"The floor is {table.floor:.1f}."
        sources = " ".join([f"Ours: {table.data}.", *(n for n in table.notes if n.startswith("Published"))])
        return f"{title}\n\n{layout.markdown_table(cells)}\n\n{reading} *{sources}*"

    def table_figure(self, name: str) -> page.Shown:
        rows = self.found[self.found.kind == tables.TABLES[name].kind]
        return page.captioned(charts.table_figure(self.summaries[name]), about_records(rows))

    def oracle_figure(self) -> page.Shown:
        rows = self.overview.dropna(subset="oracle")
        axes, places = new_figure(height=1.4 + 0.28 * len(rows)).subplots(), range(len(rows))
        axes.hlines(places, rows.unseen, rows.oracle, color=INK, linewidth=1)
        axes.plot(rows.unseen, places, "o", color=INK, label="chosen on the source")
        axes.plot(rows.oracle, places, "X", color=WRONG, label="oracle: chosen on the target")
        axes.set_yticks(places, [label(name) for name in rows.index])
        axes.set_xlabel("accuracy in unseen domains (%)")
        axes.invert_yaxis()
        return self._shown(axes, "outside upper right")

    def oracle_answer(self) -> page.Shown:
        rows = self.overview.dropna(subset="oracle")
        if not {"baseline", "midar"} <= set(rows.index):
            return page.answer("These records have no oracle for both the baseline and MIDAR.")
        gain, lead = rows.oracle - rows.unseen, statistics.lead(self.video, "midar", "baseline").difference
        return page.answer(
            "The oracle cannot lose, because the epoch that the source chose is among its choices. In these "
            f"records it adds {gain.min():.1f} to {gain.max():.1f} points to a method, and "
            f"{gain['baseline']:.1f} to the baseline. MIDAR's score minus the baseline's is {lead:+.1f}. "
            f"If only the baseline gets an oracle, it is {lead - gain['baseline']:+.1f}."
        )

    def verdicts(self) -> pd.DataFrame:
        """`claims.verdicts`, with the tables' own words for the tables and their rows."""
        found = claims.verdicts(self.found)
        for row, (name, reason) in enumerate(zip(found.table, found.reason, strict=True)):
            table, (pair, _, interval) = tables.TABLES[name], reason.partition(": ")
            if interval:
                names = (table.rows.get(each) or label(each) for each in pair.split(" - "))
                found.loc[row, "reason"] = f"{' − '.join(f'“{each}”' for each in names)}: {interval}"
            found.loc[row, "table"] = table.title.partition(":")[0]
        return found

    def tally(self) -> page.Shown:
        found = claims.verdicts(self.found)
        counts, lacking = found.verdict.value_counts(), found.reason.str.endswith(claims.TOO_FEW_SEEDS).sum()
        said = ", ".join(
            f"{counts.get(each, 0)} {each}" for each in ("supported", "contradicted", "undecided")
        )
        reason = f" Of the undecided claims, {lacking} need runs that the records lack." * bool(lacking)
        return page.answer(f"Of the {counts.sum()} claims, these records give {said}.{reason}")

    def conclusion(self) -> page.Shown:
        main = self.verdicts().set_index("claim").loc[["MIDAR beats the baseline", "LFME beats ERM"]]
        lines = [f"- *{claim}* is **{row.verdict}**. {row.reason}." for claim, row in main.iterrows()]
        leads = [statistics.lead(self.video, name, "baseline") for name in self.grids if name != "baseline"]
        if len(reach := pd.Series([each.high - each.difference for each in leads], dtype=float).dropna()):
            lines.append(
                f"\nOn video, the median interval against the baseline reaches {reach.median():.1f} points "
                "either way. A true lead much smaller than that would usually stay undecided."
            )
        return page.markdown("\n".join(lines))
