"""The papers' claims, and one rule that judges them all from records.

A claim is a list of comparisons, each with a paired interval over three or more seeds. It is
  supported     if every comparison's 95% interval lies on the claim's side;
  contradicted  if one lies on the other side, even at the level 1 - 0.05 / comparisons (Bonferroni);
  undecided     otherwise, also where runs are missing.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import pandas as pd

from midar_lib.experiments.statistics import grid, paired
from midar_lib.experiments.tables import LUNCH_WEIGHTS, TABLES

MIN_SEEDS = 3
TOO_FEW_SEEDS = f"of the {MIN_SEEDS} seeds that it needs"
HARMLESS = 1.0  # the loss, in points, that still counts as "does not hurt"


@dataclass(frozen=True)
class Claim:
    """Each variant of `better` scores above each of `worse`, less `margin`. Names are parted by spaces."""

    table: str
    text: str
    better: str = ""
    worse: str = ""
    margin: float = 0.0

    @property
    def comparisons(self) -> list[tuple[str, str]]:
        return list(product(self.better.split(), self.worse.split()))


def best_of(table: str, text: str, winner: str) -> Claim:
    """The winner beats the table's other rows. Beating the baseline is a claim of its own."""
    return Claim(
        table, text, winner, " ".join(n for n in TABLES[table].rows if n not in (winner, "baseline"))
    )


CLAIMS = (
    Claim("1", "Two invariances in one network do worse than none", "baseline", "naive"),
    Claim("1", "Two invariances in one network do worse than either alone", "color temporal", "naive"),
    Claim("2", "The color teacher beats the baseline", "color", "baseline"),
    Claim("2", "The temporal teacher beats the baseline", "temporal", "baseline"),
    Claim("2", "The order teacher beats the baseline", "order", "baseline"),
    best_of("2", "The temporal teacher is the best of the three", "temporal"),
    Claim("3", "A student beats its one teacher", "student-temporal", "temporal"),
    Claim("3", "Distilling outputs alone beats the teacher", "student-temporal-outputs", "temporal"),
    Claim(
        "3", "Distilling features alone falls short of the teacher", "temporal", "student-temporal-features"
    ),
    Claim(
        "3",
        "Outputs and features together beat either alone",
        "student-temporal",
        "student-temporal-outputs student-temporal-features",
    ),
    Claim("4", "MIDAR beats the baseline", "midar", "baseline"),
    Claim(
        "4",
        "Adding the order teacher to the temporal one helps",
        "student-temporal-order",
        "student-temporal",
    ),
    best_of("4", "Three teachers beat one or two", "midar"),
    best_of("5a", "Adaptive reweighting beats the four fixed rules", "midar"),
    best_of("5b", "MSE on features beats CORAL and Huber", "midar"),
    best_of("5c", "MIDAR beats KD, FitNet and Average", "midar"),
    Claim("6", "MIDAR beats the four image methods", "midar", "mixup mixstyle jigen eisnet"),
    Claim("6", "MIDAR beats RADA", "midar", "rada"),
    Claim("7", "MIDAR beats RADA on a deeper backbone", "midar-deep", "rada-deep"),
    Claim("contrastive", "On color views, the contrastive loss beats cross-entropy", "color", "color-ce"),
    Claim(
        "contrastive",
        "On temporal views, the contrastive loss beats cross-entropy",
        "temporal",
        "temporal-ce",
    ),
    Claim("domainbed", "LFME beats ERM", "lfme", "baseline"),
    best_of("domainbed", "LFME beats the eight rivals that are built here", "lfme"),
    Claim("segmentation", "LFME beats the baseline and SD on masks", "lfme", "baseline sd"),
    best_of("guidance", "Probabilities guide better than logits or features", "lfme"),
    Claim("guidance", "The guidance works by softening outputs and weighting hard samples"),
    Claim("guidance", "The hard samples that matter lie between domains"),
    Claim("free-lunch", "The free lunch beats ERM", "free-lunch-1", "baseline"),
    Claim(
        "free-lunch",
        "No weight makes the free lunch hurt (by a point or more)",
        " ".join(f"free-lunch-{each}" for each in LUNCH_WEIGHTS),
        "baseline",
        HARMLESS,
    ),
)


def evidence(records: pd.DataFrame, claim: Claim) -> pd.DataFrame:
    """A row for each comparison: its 95% interval, and whether it holds or fails by the rule."""
    records = records[records.kind == TABLES[claim.table].kind]
    rows = []
    for better, worse in claim.comparisons:
        grids = grid(records, better), grid(records, worse)
        usual, wide = paired(*grids), paired(*grids, 1 - 0.05 / len(claim.comparisons))
        enough = usual.seeds >= MIN_SEEDS
        holds, fails = enough and usual.low > -claim.margin, enough and wide.high < -claim.margin
        row = {"better": better, "worse": worse, **usual._asdict(), "interval": str(usual)}
        rows.append(row | {"holds": holds, "fails": fails})
    return pd.DataFrame(rows)


def judge(records: pd.DataFrame, claim: Claim) -> tuple[str, str]:
    """The verdict, and its reason: the comparison that decides it, or what is missing."""
    if not claim.comparisons:
        return "undecided", "scores cannot test it"
    found = evidence(records, claim)
    if found.fails.any():
        verdict, deciding = "contradicted", found[found.fails].nsmallest(1, "high")
    elif found.seeds.min() < MIN_SEEDS:
        return "undecided", f"it has {found.seeds.min()} {TOO_FEW_SEEDS}"
    else:
        verdict, deciding = "supported" if found.holds.all() else "undecided", found.nsmallest(1, "low")
    return verdict, "{better} - {worse}: {interval}".format(**deciding.iloc[0])


def verdicts(records: pd.DataFrame, tables: Iterable[str] = TABLES) -> pd.DataFrame:
    """A row for each claim of these tables: table, claim, verdict and reason."""
    names = set(tables)
    rows = [(claim.table, claim.text, *judge(records, claim)) for claim in CLAIMS if claim.table in names]
    return pd.DataFrame(rows, columns=["table", "claim", "verdict", "reason"])
