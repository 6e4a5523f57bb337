"""`midar run`, `reproduce` and `evaluate`: a request goes through the runner, into an output folder."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from midar_lib import text
from midar_lib.data import Dataset
from midar_lib.errors import TrainingError
from midar_lib.experiments import comparison, estimate, records, report, runner
from midar_lib.experiments.mistakes import Mistakes, Tested
from midar_lib.experiments.output import Output
from midar_lib.experiments.plan import Plan, Request
from midar_lib.runs.run import Run, log
from midar_lib.runs.train import STILL_LEARNING
from midar_lib.storage import shown

MISTAKE_FILES = ("mistakes.html", "predictions.csv")
RUN_FILES = (
    "results.csv",
    "results.png",
    "curves.csv",
    "alpha.csv",
    "alpha.png",
    "runs.csv",
    "table.md",
    "table.tex",
)


def carry_out(
    request: Request,
    out: Path,
    workers: int = 1,
    slurm: Mapping[str, str] | None = None,
    dry_run: bool = False,
) -> None:
    """Train what is missing. A failed run stops no other, and is raised once the results are written."""
    plan, output = Plan.of(request), Output(out)
    if plan.tables or request.search or dry_run:
        print(estimate.in_words(plan, on_this_machine=not slurm), end="\n\n", flush=True)
    if dry_run:
        return
    names = ["records.csv", "curves.csv", *report.table_files(plan.tables)] if plan.tables else RUN_FILES
    output.require_free([*names, *MISTAKE_FILES, *["search.csv"] * bool(request.search)])
    _announce(plan, listed=not (plan.tables or request.search))
    spread: runner.Spread | None = None
    if slurm or workers > 1:
        from midar_lib.experiments import cluster  # submitit needs POSIX

        spread = partial(cluster.spread, workers, slurm or {})
    parts, failures = _train(plan, spread, output)
    if request.search:
        parts, failures = _test_the_chosen(plan, request.search, failures, output)
    if parts:
        print(_write_results(plan, {key: parts[key] for key in plan.wanted if key in parts}, output))
    if failures:
        heading = f"{len(failures)} of {len(plan.jobs)} runs failed. The same command tries only those again."
        raise TrainingError("\n".join([heading, *_grouped(plan, failures)]))


def _announce(plan: Plan, listed: bool) -> None:
    recipes = [job.recipe for job in plan.jobs.values()]
    for job in plan.wanted.values() if listed else ():
        state = "stored" if job.recipe.is_trained else "to train"
        log.info("%s: %s in %s", job.label, state, shown(job.recipe.path))
    scaled = [
        each
        for each in recipes
        if each.settings.optimizer == "sgd" and each.changes.keys() & {"batch_size", "lr"} == {"batch_size"}
    ]
    for name, lr in dict.fromkeys((each.name, each.settings.lr) for each in scaled):
        log.info("%s trains with lr=%g: SGD's rate follows the batch size, unless you set lr.", name, lr)
    if own := [each for each in recipes if each.own_code and not each.is_trained]:
        message = "%s is your own code, so it trains afresh. To reuse or resume it, give --run-name %s."
        log.info(message, own[0].own_code, own[0].run_name)


def _train(
    plan: Plan, spread: runner.Spread | None, output: Output
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """Each job's records, or why it failed."""
    untrained, parts, failures = plan.untrained(), {}, {}
    with closing(runner.run(plan, spread)) as outcomes:
        for number, outcome in enumerate(outcomes, start=1):
            if outcome.failure:
                failures[outcome.key] = outcome.failure
            elif len(outcome.records):
                parts[outcome.key] = outcome.records
            if outcome.key in untrained:
                state = "failed" if outcome.failure else "done"
                log.info("[%d/%d] %s: %s", number, len(plan.jobs), plan.jobs[outcome.key].label, state)
                if parts:  # after each training, so that a stopped command has results to show
                    found = records.join([parts[key] for key in plan.wanted if key in parts])
                    output.write({"records.csv" if plan.tables else "results.csv": text.as_csv(found)})
    return parts, failures


def _grouped(plan: Plan, failures: Mapping[str, str]) -> list[str]:
    """Each reason once, however many runs it stopped."""
    reasons: dict[str, list[str]] = {}
    for key, reason in failures.items():
        reasons.setdefault(reason, []).append(plan.jobs[key].label)
    return [
        f"{first}{f' and {len(rest)} more' * bool(rest)}: {reason}"
        for reason, (first, *rest) in reasons.items()
    ]


def _test_the_chosen(
    plan: Plan, count: int, failures: Mapping[str, str], output: Output
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """Of each variant's trials on a fold and seed, only the best on the sources' validation sees a target."""
    trials = pd.DataFrame(
        {"variant": job.variant, "source": "+".join(job.recipe.sources), "seed": job.recipe.seed, "key": key}
        | {"settings": records.as_changes(job.drawn or {}), "failure": failures.get(key, "")}
        | {"validation": -1.0 if key in failures else Run(job.recipe.path).validation}
        for key, job in plan.wanted.items()
    )
    best = trials.groupby(["variant", "source", "seed"], sort=False).validation.idxmax()  # a tie: the first
    listed = trials.assign(
        chosen=trials.index.isin(best), validation=trials.validation.where(trials.failure == "")
    )
    output.write({"search.csv": text.as_csv(listed.drop(columns="key").round(4))})
    parts = {}
    for key in trials.key[best][~trials.key[best].isin(failures.keys())]:
        job = plan.jobs[key]
        fixed = {
            name: value
            for name, value in job.recipe.changes.items()
            if name.rpartition(".")[2] not in (job.drawn or {})
        }
        parts[key] = runner.settle(replace(job, drawn=None))[1].assign(
            changes=records.as_changes(fixed | {"search": count}), chosen=records.as_changes(job.drawn or {})
        )
    if failures:
        log.warning("%d trials failed, and search.csv says why.", (trials.failure != "").sum())
    return parts, {key: failures[key] for key in trials.key[best] if key in failures}


def _write_results(plan: Plan, parts: Mapping[str, pd.DataFrame], output: Output) -> str:
    found = records.join(list(parts.values()))
    recipes = [plan.jobs[key].recipe for key in parts]
    runs = {each.fingerprint: (Run(each.path, each.method, each.options), each.data) for each in recipes}
    if unsettled := found.variant[[runs[key][0].is_still_learning for key in found.run]].unique().tolist():
        log.warning(STILL_LEARNING, ", ".join(unsettled))
    if not plan.tables:
        return write_results(found, runs, output)
    covered = [table for table in plan.tables if table.kind in set(found.kind)]
    files, printed = report.paper_tables(found, covered, output.folder)
    files |= {"records.csv": text.as_csv(found), "curves.csv": text.as_csv(_curves(runs))}
    output.write(files | _mistake_files(found, runs))
    return printed


def write_results(found: pd.DataFrame, runs: Mapping[str, tuple[Run, Dataset]], output: Output) -> str:
    """Fill a folder with some records' tables, figures and mistakes. `runs` has each one's run and data."""
    weights = pd.concat([records.teacher_weights(run) for run, _ in runs.values()]).round(4)
    listed = found.drop_duplicates("run")[["method", "source", "seed", "run"]]
    listed = listed.assign(run=[runs[key][0].path.name for key in listed.run])
    tables = {"results.csv": found, "alpha.csv": weights, "runs.csv": listed, "curves.csv": _curves(runs)}
    files = {name: text.as_csv(table) for name, table in tables.items()} | comparison.files(found)
    output.write(files | report.figures(found, weights) | _mistake_files(found, runs))
    return report.as_text(found, output.folder)


def _curves(runs: Mapping[str, tuple[Run, Dataset]]) -> pd.DataFrame:
    return pd.concat([records.curves(run) for run, _ in runs.values()]).round(4)


def _mistake_files(found: pd.DataFrame, runs: Mapping[str, tuple[Run, Dataset]]) -> dict[str, bytes]:
    rows = found[["variant", "run", "target"]].to_numpy()
    page = Mistakes([Tested(variant, *runs[key], target) for variant, key, target in rows])
    return dict(zip(MISTAKE_FILES, (page.html.encode(), text.as_csv(page.predictions)), strict=True))


def evaluate(run: Run, data: Dataset, domains: list[str] | None, out: Path) -> str:
    """Test a stored run on any data of its classes."""
    data, output = run.aligned(data), Output(out)
    output.require_free([*RUN_FILES, *MISTAKE_FILES])
    found = records.join([records.of_run(run, data, domains or ())])
    return write_results(found, {run.fingerprint: (run, data)}, output)
