"""Our side: the library's own batches and training step, with the `paper` preset's network."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import torch
from greenlet import getcurrent, greenlet
from workload import LEARNING_RATE, SOURCES, Side, Step, Workload, seconds, table_students

from midar_lib import models
from midar_lib.data import Samples, dataset, load_dataset
from midar_lib.methods import Batch, Method, Task
from midar_lib.runs.recipe import Recipe
from midar_lib.runs.together import Group
from midar_lib.training import batches, fast, loop, schedule
from midar_lib.training.fast.process import tune_process
from midar_lib.training.settings import Settings

METHODS = {"student": "midar", "table": "midar", "evaluation": "baseline"}
ENOUGH = 10_000  # batches: the stream must not run dry, or the last steps would read nothing


def with_random_weights(
    recipe: Recipe, device: torch.device, steps: int, group: Group | None = None
) -> Method:
    architecture, settings = recipe.architecture, recipe.settings

    def teacher() -> models.Network:
        return fast.for_teaching(models.build(architecture), settings, device, steps, stock=True)

    teachers = {name: group.teacher(name, teacher) if group else teacher() for name in recipe.teachers}
    task = Task(architecture, recipe.sources, steps, settings.pretext_ratio, None, teachers)
    method = recipe.method(task, **recipe.options)
    fast.for_training(method, settings, device, steps, stock=True)
    return method.train()


def table_side(recipes: list[Recipe], settings: Settings, endless: list[Samples], work: Workload) -> Side:
    """The students take turns, as under `midar reproduce`. The last one hands back after each batch."""
    group, clock = Group(), getcurrent()
    paused: greenlet

    def student(recipe: Recipe) -> None:
        nonlocal paused
        method = with_random_weights(recipe, work.device, ENOUGH, group)
        optimizer, drawn = schedule.new_optimizer(method, settings), (ENOUGH, np.random.default_rng(0))
        stage = method.stages()[0]
        for batch in group.batches(0, endless, settings, stage, *drawn, work.device, fast.read_ahead):
            loop.train_step(method, batch, optimizer, settings.clip_norm)
            if recipe is recipes[-1]:
                paused = getcurrent()
                clock.switch()

    paused = greenlet(partial(group.take_turns, [partial(student, recipe) for recipe in recipes]))
    return Side([(1 / len(recipes), lambda: paused.switch())])


def side(task: str, work: Workload) -> Side:
    tune_process()  # as the `midar` command does
    dataset.MEMORY_BUDGET = 0  # stream from disk, as a set of EPIC's size does
    sources = SOURCES if task == "lfme" else SOURCES[:1]
    changes: dict[str, Any] = {
        "size": work.size,
        "lr": LEARNING_RATE,
        "recompute": work.recompute,
        "flip": True,
    }
    data = load_dataset(work.folder / "videos")
    recipe = Recipe.of(METHODS.get(task, task), data, sources, 0, "paper", **changes)
    settings = replace(recipe.settings, batch_size=work.batch // len(sources))
    endless = [samples[np.arange(ENOUGH * work.batch) % len(samples)] for samples in recipe.training]
    if task == "table":
        recipes = [
            Recipe.of("midar", data, sources, 0, "paper", **changes | each) for each in table_students()
        ]
        return table_side(recipes, settings, endless, work)
    if task == "evaluation":
        network = fast.for_testing(models.build(recipe.architecture), work.device, stock=True)
        views = batches.testing_batches(endless[0], settings, work.device, fast.read_ahead, work.batch)
        return Side([(1, lambda: network(next(views)[0]).logits.argmax(dim=1))])

    method, rng = with_random_weights(recipe, work.device, ENOUGH), np.random.default_rng(0)
    optimizer = schedule.new_optimizer(method, settings)
    stream = batches.training_batches(
        endless, settings, method.stages()[0], ENOUGH, rng, work.device, fast.read_ahead
    )

    def step_on(drawn: Iterator[Batch]) -> Step:
        return lambda: loop.train_step(method, next(drawn), optimizer, settings.clip_norm)

    def waiting() -> dict[str, float]:
        steps = step_on(repeat(next(stream))), step_on(stream)
        without, with_data = np.min([[seconds(step, work.steps) for step in steps] for _ in range(3)], axis=0)
        return {"waiting": 1 - without / with_data}

    return Side([(1, step_on(stream))], waiting if task == "baseline" else dict)  # it waits most
