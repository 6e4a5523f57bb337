"""Paired leads from the tables that `midar run` and the recipe search write."""

import pandas as pd

from midar_lib.experiments import results
from midar_lib.experiments.statistics import Interval, grid, paired


def as_records(table: pd.DataFrame) -> pd.DataFrame:
    """A results table with the columns that a sweep's records have."""
    score = table[results.main_metric(table)]
    return table.assign(variant=table.method, score=score, unseen=results.is_unseen(table))


def lead(table: pd.DataFrame, method: str, against: str) -> Interval:
    """One method minus another, in unseen domains."""
    records = as_records(table)
    return paired(grid(records, method), grid(records, against))


def in_words(interval: Interval) -> str:
    difference, low, high, seeds = interval
    if seeds < 2:
        return f"{difference:+z.1f} (one seed)" if seeds else "not measured"
    return f"{difference:+z.1f} [{low:+z.1f}, {high:+z.1f}]"


def ladder(search: pd.DataFrame) -> pd.DataFrame:
    """A row for each thing that a search tried, with its lead over the last one kept before it."""
    records, rows, so_far = as_records(search), {}, search.method.iloc[0]
    for change, kept in search.groupby("method", sort=False).kept.first().items():
        scores = grid(records, str(change))
        row = {"accuracy": scores.mean().mean(), "against": so_far, "kept": kept}
        rows[change] = row | paired(scores, grid(records, so_far))._asdict()
        so_far = change if kept else so_far
    return pd.DataFrame.from_dict(rows, orient="index")
