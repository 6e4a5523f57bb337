"""`midar reproduce`: run a sweep into an output folder, and write its tables."""

from pathlib import Path

from midar_lib import text
from midar_lib.errors import TrainingError
from midar_lib.experiments import records
from midar_lib.experiments.sweep import Request, Sweep, work
from midar_lib.training.recipe import log


def reproduce(request: Request, out: Path) -> None:
    sweep = Sweep.of(request)
    parts, failures = [], []
    for number, outcome in enumerate(work(sweep), start=1):
        log.info("[%d/%d] %s: %s", number, len(sweep.jobs), outcome.job.label, outcome.failure or "done")
        if outcome.failure:
            failures.append(f"{outcome.job.label}: {outcome.failure}")
        elif len(outcome.records):
            parts.append(outcome.records)
            text.write_csv(records.join(parts), out / "records.csv")
    print(f"Records: {out / 'records.csv'}")
    if failures:
        raise TrainingError("\n".join([f"{len(failures)} runs failed.", *failures]))
