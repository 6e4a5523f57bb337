"""Spreads and paired intervals.

An interval answers: with other seeds, on these same domains and test samples, what would the mean
difference be? It says nothing of other domains. Pairs that share a source share a trained model, and the
models of one seed share their starting weights, so only whole seeds count as independent.
"""

import math
from typing import NamedTuple

import pandas as pd
from scipy import stats


class Interval(NamedTuple):
    difference: float
    low: float
    high: float
    seeds: int


def grid(records: pd.DataFrame, variant: str, column: str = "score", unseen: bool = True) -> pd.DataFrame:
    """A variant's scores in records of one kind: a row for each pair, a column for each seed.

    A seed that lacks a pair is left out, or its mean would be over easier or harder pairs than the others'.
    """
    part = records[records.unseen == unseen]
    pairs = pd.MultiIndex.from_frame(part[["source", "target"]].drop_duplicates()).sort_values()
    scores = part[part.variant == variant].pivot(index=["source", "target"], columns="seed", values=column)
    return scores.reindex(pairs).dropna(axis="columns")


def spreads(scores: pd.DataFrame) -> dict[str, float]:
    """A grid's standard deviation over pairs, which is the paper's ±, and over seeds."""
    return {"sd_pairs": scores.mean(axis="columns").std(), "sd_seeds": scores.mean(axis="index").std()}


def paired(first: pd.DataFrame, second: pd.DataFrame, confidence: float = 0.95) -> Interval:
    """first - second, on the seeds that both grids have: Student's interval on one difference a seed."""
    each = (first.mean() - second.mean()).dropna()
    mean, seeds = float(each.mean()), len(each)
    reach = float(stats.t.ppf((1 + confidence) / 2, seeds - 1) * each.sem()) if seeds > 1 else math.nan
    return Interval(mean, mean - reach, mean + reach, seeds)
