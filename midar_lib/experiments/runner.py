"""The one runner. It trains and tests a plan's jobs, and shares them with others on one MIDAR_HOME."""

import json
import math
import shutil
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from midar_lib.errors import MidarError, TrainingError
from midar_lib.experiments import records
from midar_lib.experiments.plan import Job, Plan
from midar_lib.runs.run import Run, log
from midar_lib.runs.together import Group, most_together
from midar_lib.runs.train import OUT_OF_MEMORY, Watcher, fulfil
from midar_lib.storage import home, write_json

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Outcome:
    key: str  # of the job
    records: pd.DataFrame = field(default_factory=pd.DataFrame)
    failure: str = ""


@dataclass(frozen=True)
class Board:
    """A folder where the workers of one command post their outcomes, so none repeats a failed run."""

    folder: Path

    def post(self, outcome: Outcome) -> None:
        posted = {"records": outcome.records.to_dict("list"), "failure": outcome.failure}
        write_json(self.folder / f"{outcome.key}.json", posted)

    def read(self, key: str) -> Outcome:
        posted = json.loads((self.folder / f"{key}.json").read_bytes())
        return Outcome(key, pd.DataFrame(posted["records"]), posted["failure"])

    def lacking(self, keys: Sequence[str]) -> list[str]:
        posted = {path.stem for path in self.folder.glob("*.json")}
        return [key for key in keys if key not in posted]


# Has the jobs with these keys done elsewhere, and gives their outcomes.
Spread = Callable[[Plan, Board, Sequence[str]], Iterator[Outcome]]


def run(plan: Plan, spread: Spread | None = None) -> Generator[Outcome, None, None]:
    """Test the stored runs in this process. Then train the others, here or on workers."""
    (boards := home() / "runs" / ".sweeps").mkdir(parents=True, exist_ok=True)
    board, untrained = Board(Path(tempfile.mkdtemp(dir=boards))), plan.untrained()
    try:
        yield from work(plan, board, [key for key in plan.jobs if key not in untrained])
        if untrained:
            yield from (spread or work)(plan, board, untrained)
    finally:
        if not (board.folder / "logs").exists():
            shutil.rmtree(board.folder)


def work(plan: Plan, board: Board, keys: Sequence[str], workers: int = 1) -> Iterator[Outcome]:
    """Take the first group that has its teachers and no other worker, until all jobs are on the board."""
    groups = [part for group in plan.groups(keys) for part in shares(group, len(keys), workers)]
    while pending := set(board.lacking(keys)):
        left = ([plan.jobs[key] for key in group if key in pending] for group in groups)
        ready = (
            jobs
            for jobs in left
            if not any(each.fingerprint in pending for job in jobs for each in job.teachers)
        )
        if outcomes := next(filter(None, (_claim(jobs, board) for jobs in ready)), None):
            yield from outcomes
        else:
            time.sleep(POLL_SECONDS)


def shares(group: list[str], jobs: int, workers: int) -> list[list[str]]:
    """A group with more than one worker's share of all jobs is divided, or the others would wait for it."""
    count = math.ceil(len(group) * workers / jobs)
    return [part for first in range(count) if (part := group[first::count])]


def settle(job: Job, watch: Watcher | None = None, group: Group | None = None) -> tuple[Run, pd.DataFrame]:
    """The job's run, trained if need be, and its records."""
    trained = fulfil(job.recipe, watch, group=group)
    if not job.variant or job.drawn is not None:
        return trained, pd.DataFrame()
    domains = (*job.recipe.sources, *job.targets)
    rows = records.of_run(trained, job.recipe.data, domains, job.variant, job.with_oracle)
    return trained, rows.assign(preset=job.recipe.preset, changes=records.as_changes(job.recipe.changes))


def _claim(jobs: Sequence[Job], board: Board) -> list[Outcome]:
    """Do as many of these jobs as are free, and as the memory holds."""
    room = 1 if len(jobs) < 2 or jobs[0].recipe.is_trained else min(most_together(job.recipe) for job in jobs)
    with ExitStack() as claims:
        claimed = list(islice((job for job in jobs if _is_claimed(job, board, claims)), room))
        group = Group()
        outcomes = (
            group.take_turns([partial(_attempt, job, group) for job in claimed]) if len(claimed) > 1 else []
        )
        del group  # and its memory, for a run that must go on alone
        for number, job in enumerate(claimed):
            if len(claimed) == 1 or OUT_OF_MEMORY in outcomes[number].failure:
                outcomes[number : number + 1] = [_attempt(job)]
            board.post(outcomes[number])
    return outcomes


def _is_claimed(job: Job, board: Board, claims: ExitStack) -> bool:
    path = job.recipe.path
    with suppress(Timeout):
        claims.enter_context(FileLock(path.parent / ".locks" / f"{path.name}.claim", blocking=False))
        return bool(board.lacking([job.recipe.fingerprint]))
    return False


def _attempt(job: Job, group: Group | None = None) -> Outcome:
    key = job.recipe.fingerprint
    try:
        for teacher in () if job.recipe.is_trained else job.teachers:
            if not teacher.is_trained:
                raise TrainingError(f"It needs {teacher.label}, which failed.")
        return Outcome(key, settle(job, group=group)[1])
    except MidarError as error:
        return Outcome(key, failure=str(error))
    except Exception as error:  # one run's bug must not cost the others their night
        log.exception("%s failed.", job.label)
        return Outcome(key, failure=f"{type(error).__name__}: {error}")
