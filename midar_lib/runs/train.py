"""`train`: return the run that a recipe names, training whatever is still missing."""

import errno
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock, Timeout
from torch import Tensor
from torch.optim import Optimizer
from tqdm.auto import tqdm

from midar_lib.data import Dataset, Samples, leaks, load_dataset
from midar_lib.errors import TrainingError
from midar_lib.methods import Batch, Losses, Method, Task
from midar_lib.models import Network
from midar_lib.runs import folder, frozen, own_code, pretrained, probe
from midar_lib.runs.naming import MethodLike
from midar_lib.runs.recipe import Recipe, Teachers
from midar_lib.runs.run import Run, log, stock_network
from midar_lib.runs.tensorboard import tensorboard_watcher
from midar_lib.runs.together import Group
from midar_lib.training import fast, loop
from midar_lib.training.batches import Reader
from midar_lib.training.device import choose_device
from midar_lib.training.fast.scaling import scaled_descend
from midar_lib.training.schedule import new_optimizer

CHECK_EVERY = 25  # steps between looks at the loss, since each look makes the host wait for a GPU
OUT_OF_MEMORY = "ran out of memory"
STILL_LEARNING = "%s: the training loss was still falling at the end. More epochs or steps may score higher."

# Called with a run's name, its history so far and its number of epochs.
Watcher = Callable[[str, pd.DataFrame, int], object]


def train(
    method: MethodLike,
    data: Dataset | str | Path | None = None,
    source: str | Sequence[str] | None = None,
    *,
    seed: int = 0,
    preset: str | None = None,
    teachers: Teachers | None = None,
    run_name: str | None = None,
    watch: Watcher | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train a method on one or several source domains. A stored run is returned at once, or resumed.

    `teachers` are names, classes, runs or paths of runs, in a list or by name in a dict; those that are
    not runs are trained first. `watch` is called after each epoch, or once for a stored run, and takes
    the progress bar's place. Code of your own trains afresh, unless `run_name` names an earlier run of it.
    """
    recipe = Recipe.of(method, load_dataset(data), source, seed, preset, teachers, run_name, **settings)
    run = fulfil(recipe, watch, progress)
    if progress and run.is_still_learning:
        log.warning(STILL_LEARNING, recipe.label)
    return run


def fulfil(
    recipe: Recipe, watch: Watcher | None = None, progress: bool = True, group: Group | None = None
) -> Run:
    """The recipe's run. Of two processes that ask for it, one trains and the other waits."""
    if is_new := not recipe.is_trained:
        teachers = {
            name: teacher if isinstance(teacher, Run) else fulfil(teacher, watch, progress)
            for name, teacher in recipe.teachers.items()
        }
        with _advice(recipe), _locked(recipe), probe.seeded(recipe.seed):
            if is_new := not recipe.is_trained:
                _train(recipe, teachers, watch, progress and watch is None, group or Group())
    run = Run(recipe.path, recipe.method, recipe.options)
    if run.has_own_network:
        run.network()  # built now, while all that its class reads is as it was in training
    if watch and not is_new:
        watch(run.name, run.history, len(run.history))
    return run


def _train(
    recipe: Recipe, teachers: dict[str, Run], watch: Watcher | None, progress: bool, group: Group
) -> None:
    settings, device, run_folder = recipe.settings, choose_device(), folder.RunFolder(recipe.path)
    state, method = run_folder.load_checkpoint(), build_method(recipe, teachers, device, group)
    if settings.frozen and not state.history:
        frozen.give_trunk(recipe.path, settings)
    epochs = recipe.length.epochs(method.stages())
    optimizer = new_optimizer(method, settings)
    in_fp16 = fast.precision.choose(settings.precision, device) == torch.float16
    scaler = torch.amp.GradScaler(device.type, enabled=in_fp16)
    if state.history:
        _resume(state, method, optimizer, scaler)
    unchecked: list[Tensor] = []
    descend = partial(scaled_descend, scaler) if in_fp16 else loop.descend

    def step(method: Method, batch: Batch, optimizer: Optimizer, clip_norm: float) -> Losses:
        logged = loop.train_step(method, batch, optimizer, clip_norm, descend)
        unchecked.append(logged["loss"])
        if len(unchecked) == CHECK_EVERY:
            _require_finite(unchecked, recipe, len(state.history) + 1)
        bar.update()
        return logged

    def draw(*asked: Any) -> Iterator[Batch]:
        return group.batches(len(state.history), *asked)

    read: Reader = map if settings.frozen else fast.read_ahead  # features are in memory
    data = _sources(recipe, recipe.training), _sources(recipe, recipe.validation)
    started, watchers = group.clock(), list(filter(None, [watch, tensorboard_watcher(recipe.path)]))
    with _progress_bar(recipe.label, epochs[-1].steps_so_far, state, progress) as bar:
        for row in loop.fit(
            method, optimizer, *data, settings, recipe.seed, len(state.history), step, read, draw
        ):
            unchecked += [weight.sum() for weight in method.parameters()]
            _require_finite(unchecked, recipe, row["epoch"])
            row["seconds"], started = round(group.clock() - started, 3), group.clock()
            state.history.append(row)
            state.weights, state.optimizer = method.state_dict(), optimizer.state_dict()["state"]
            state.scaler = scaler.state_dict()
            if row["validation"] >= state.best_score or settings.select_on == "last":  # a tie: the later
                state.best_weights = {name: each.to("cpu", copy=True) for name, each in state.weights.items()}
                state.best_epoch, state.best_score = row["epoch"], row["validation"]
                state.best_answer = probe.answer(method.network, settings)
            if settings.snapshots:
                run_folder.save_tensors(folder.snapshot_name(row["epoch"]), state.weights)
            run_folder.save_checkpoint(state)
            bar.set_postfix(loss=f"{row['loss']:.2f}", validation=f"{row['validation']:.1f}")
            for watcher in watchers:
                watcher(recipe.name, pd.DataFrame(state.history), len(epochs))
    own_network = bool(recipe.own_code) and not _is_stock(method, recipe, state)
    record = recipe.description | _provenance(recipe, device) | {"own_network": own_network}
    run_folder.finish(state, record, _traces(recipe, teachers))


def build_method(recipe: Recipe, teachers: dict[str, Run], device: torch.device, group: Group) -> Method:
    """The method at its first step, on the device and with every speed-up."""
    settings, steps = recipe.settings, recipe.length.steps

    def teacher(run: Run) -> Network:
        return fast.for_teaching(run.trained_part(), settings, device, steps, stock=not run.has_own_network)

    made_fast = settings.precision, settings.compile, steps
    fixed = {
        name: group.teacher((run.path, *made_fast), partial(teacher, run)) for name, run in teachers.items()
    }
    start = None if settings.frozen else pretrained.backbone_weights(settings)
    known = (recipe.sources, steps, settings.pretext_ratio, start, fixed, recipe.data.classes)
    copies = {name: run.trained_part for name, run in teachers.items() if not run.has_own_network}
    task = Task(recipe.architecture, *known, bool(settings.jitter), copies)
    torch.manual_seed(recipe.seed)
    with own_code.pointed_at():
        method = recipe.method(task, **recipe.options)
    steps = recipe.length.epochs(method.stages())[-1].steps_so_far
    fast.for_training(method, settings, device, steps, stock=not recipe.own_code)
    own_code.guard(method)
    return method


def _sources(recipe: Recipe, sources: list[Samples]) -> list[Samples]:
    if not recipe.settings.frozen:
        return sources
    return frozen.featured(sources, recipe.path, recipe.architecture, recipe.settings)


def _resume(state: folder.State, method: Method, optimizer: Optimizer, scaler: torch.amp.GradScaler) -> None:
    method.load_state_dict(state.weights)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state.optimizer})
    for parameter, moments in optimizer.state.items():  # fused steps need each laid out as its parameter is
        for name, moment in moments.items():
            if moment.shape == parameter.shape:
                moments[name] = torch.empty_like(parameter).copy_(moment)
    if state.scaler:
        scaler.load_state_dict(state.scaler)


def _require_finite(unchecked: list[Tensor], recipe: Recipe, epoch: int) -> None:
    if not torch.stack(unchecked).isfinite().all():
        raise TrainingError(
            f"The loss is not finite in epoch {epoch}. Try a lower learning rate, such as --set "
            f"lr={recipe.settings.lr / 10:g}, or --set precision=fp32. "
            "In your own loss, look for log(0) or 0/0."
        )
    unchecked.clear()


def _is_stock(method: Method, recipe: Recipe, state: folder.State) -> bool:
    """Whether the library's network has the trained one's layers, and with its weights gives its outputs."""
    stock, weights = stock_network(recipe.architecture), folder.part_of(state.best_weights)
    if repr(stock) != repr(method.network) or stock.state_dict().keys() != weights.keys():
        return False
    stock.load_state_dict(weights)
    return probe.agree(probe.answer(stock.to(choose_device()), recipe.settings), state.best_answer, 1e-4)


def _traces(recipe: Recipe, teachers: dict[str, Run]) -> dict[str, leaks.Traces]:
    """The content that shaped this run, through its teachers too. No test may hold it."""
    return {
        part: leaks.merged(*map(leaks.traces, sources), *(run.traces[part] for run in teachers.values()))
        for part, sources in (("train", recipe.training), ("val", recipe.validation))
    }


def _clip_seconds(recipe: Recipe) -> list[float]:
    """The median and the longest training clip. Frames without times count as 25 a second."""
    table = pd.concat(samples.table for samples in recipe.training)
    guessed = (table.frames / 25).where(table.frames < 64, 10.0)  # a longer clip is stored with 64 frames
    return table.get("seconds", guessed).fillna(guessed).quantile([0.5, 1]).round(2).tolist()


def _provenance(recipe: Recipe, device: torch.device) -> dict[str, Any]:
    return {
        "fingerprint": recipe.fingerprint,
        "dataset": recipe.data.name,
        "preset": recipe.preset,
        "clip_seconds": _clip_seconds(recipe),
        "changes": recipe.changes,
        "run_name": recipe.run_name if recipe.own_code else None,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine(),
        "precision": str(fast.precision.choose(recipe.settings.precision, device)).removeprefix("torch."),
        "versions": {"python": platform.python_version()}
        | {package: version(package) for package in ("midar", "torch", "torchvision")},
    }


def _progress_bar(label: str, steps: int, state: folder.State, shown: bool) -> tqdm:
    done = state.history[-1]["step"] if state.history else 0
    interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(desc=label, total=steps, initial=done, unit="step", disable=not (shown and interactive))


@contextmanager
def _locked(recipe: Recipe) -> Iterator[None]:
    lock = FileLock(recipe.path.parent / ".locks" / recipe.path.name)  # freed if its holder dies
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another process that is training %s.", recipe.label)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _advice(recipe: Recipe) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if recipe.own_code:
            interrupt.add_note(f"To resume {recipe.label}, give run_name={recipe.run_name!r}.")
        raise
    except (MemoryError, RuntimeError) as error:
        if not (
            isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)
        ):
            raise
        raise TrainingError(
            f"{recipe.label} {OUT_OF_MEMORY}. "
            f"Try --set batch_size={max(2, recipe.length.batch_size // 2)}, "
            f"a size below {recipe.settings.size} or a smaller backbone."
        ) from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise TrainingError(
            f"The disk that holds {recipe.path.parent} is full. Free some space and ask again: "
            f"{recipe.label} goes on from its last finished epoch."
        ) from error
