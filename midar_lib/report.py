"""Run a plan into an output folder, and report what such a folder holds."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from midar_lib import text
from midar_lib.experiments import results
from midar_lib.experiments.protocols import Trial
from midar_lib.training.recipe import log
from midar_lib.training.train import fulfil
from midar_lib.viz import results as figures
from midar_lib.viz.theme import save


def run_trials(trials: Sequence[Trial], out: Path) -> None:
    """Train and test. The tables are written after each run, so a later failure loses nothing."""
    out.mkdir(parents=True, exist_ok=True)
    scores, weights, folders = [], [], []
    for number, trial in enumerate(trials, start=1):
        recipe = trial.recipe
        state = "stored" if recipe.is_trained else "training"
        log.info(
            "[%d/%d] %s, seed %d: %s in %s",
            number,
            len(trials),
            recipe.label,
            recipe.seed,
            state,
            shown(recipe.path),
        )
        run = fulfil(recipe)
        scores.append(results.scores(run, recipe.data, trial.targets))
        weights.append(results.teacher_weights(run))
        folders.append(scores[-1][["method", "source", "seed"]].head(1).assign(run=run.path.name))
        for name, tables in (("results", scores), ("alpha", weights), ("runs", folders)):
            text.write_csv(pd.concat(tables).round(4), out / f"{name}.csv")


def report(out: Path) -> str:
    """Draw the folder's figures again, and return its results as a table to print."""
    table = results.read_results(out)
    lines = []
    titles = {"accuracy": "Accuracy", "miou": "mIoU", "macc": "Mean class accuracy"}
    for metric in ("miou", "macc") if "miou" in table else ("accuracy",):
        seeds = table.seed.nunique()
        lines += [f"{titles[metric]} in percent, " + (f"mean of {seeds} seeds" if seeds > 1 else "one seed")]
        lines += [results.by_pair(table, metric).to_string(float_format="%.1f", na_rep="-"), ""]
    if out.is_dir():
        drawn = [save(figures.results_figure(table), out / "results.png")]
        weights = (
            text.read_csv(out / "alpha.csv", ("teacher", "source")) if (out / "alpha.csv").exists() else []
        )
        if len(weights):
            drawn.append(save(figures.alpha_figure(weights), out / "alpha.png"))
        else:
            (out / "alpha.png").unlink(missing_ok=True)  # it would show an earlier command's student
        lines.append(f"Results and figures: {', '.join(map(shown, [out / 'results.csv', *drawn]))}")
    return "\n".join(lines)


def shown(path: Path) -> str:
    """A path as short as it can be typed."""
    path = path.absolute()
    return os.fspath(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
