"""How long a plan's runs will take: measured where one of a kind is stored, and derived otherwise."""

import time
from dataclasses import replace
from functools import cache

import pandas as pd
import torch

from midar_lib import models
from midar_lib.experiments import layout
from midar_lib.experiments.plan import Job, Plan
from midar_lib.methods.midar_plus import MidarControl, disturbs_time
from midar_lib.runs import folder, probe
from midar_lib.runs.recipe import Recipe
from midar_lib.training import fast
from midar_lib.training.device import choose_device
from midar_lib.training.settings import Settings

PROBE_PIXELS = {"cpu": 2**18, "mps": 2**20, "cuda": 2**22}  # in the timed batch, unless two samples are more


def run_list(plan: Plan, time_a_pass: bool = True) -> pd.DataFrame:
    """A row for each variant: its runs, those still to train, their seconds, and how those were found."""
    groups: dict[tuple[str, str, str], list[Job]] = {}
    for job in plan.jobs.values():
        groups.setdefault((job.recipe.data.name, job.name, job.recipe.settings.backbone), []).append(job)
    rows = []
    for (data, name, backbone), jobs in groups.items():
        stored = [job.recipe for job in jobs if job.recipe.is_trained]
        left = [job.recipe for job in jobs if job.recipe not in stored]
        measured = _measured_clip(stored) if left else 0.0
        if not left or measured:
            each, how = measured, "measured" if left else ""
        else:
            each, how = (
                (derived_step(left[0]) * left[0].length.steps / _clips(left[0]), "derived")
                if time_a_pass
                else (float("nan"), "")
            )
        rows.append((data, name, backbone, len(jobs), len(left), each * sum(map(_clips, left)), how))
    return pd.DataFrame(
        rows, columns=["data", "variant", "backbone", "runs", "to train", "seconds", "estimate"]
    )


def in_words(plan: Plan, on_this_machine: bool = True) -> str:
    runs = run_list(plan, on_this_machine)
    left, total = runs["to train"].sum(), runs.seconds.sum(skipna=False)
    listed = runs.assign(seconds=runs.seconds.map(duration)).rename(columns={"seconds": "time"})
    lines = [layout.plain(listed), f"{runs.runs.sum()} runs, {left} of them still to train."]
    if total > 0:
        where = f" on this machine's {'CPU' if choose_device().type == 'cpu' else 'GPU'}" * on_this_machine
        lines.append(f"One at a time, that is about {duration(total)}{where}.")
    if left and any(job.recipe.settings.frozen for job in plan.jobs.values()):
        lines.append("Before that, the frozen trunk sees each sample whose features are not stored yet.")
    if (runs.estimate == "derived").any():
        lines.append(
            "A derived time scales up one timed pass of the network. Reading and testing come on top."
        )
    return "\n".join(lines)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(1, seconds):.0f} s" if seconds > 0 else ""


def _clips(recipe: Recipe) -> int:
    """Time follows this count, and a search varies the batch size."""
    return recipe.length.steps * recipe.length.batch_size


def _measured_clip(stored: list[Recipe]) -> float:
    for recipe in stored:
        try:
            return pd.read_csv(recipe.path / folder.HISTORY)["seconds"].sum() / _clips(recipe)
        except (OSError, ValueError, KeyError):
            continue  # a damaged run is reported when its turn comes
    return 0.0


def passes(recipe: Recipe) -> float:
    """A run's forward and backward passes for each of its steps, without RADA's ascents."""
    if recipe.name == "order" and recipe.settings.pretext_ratio:
        return 1 + 3 * recipe.settings.pretext_ratio
    if issubclass(recipe.method, MidarControl):
        opposites, time_views = recipe.options.get("opposites", "auto"), recipe.options.get("time_views")
        return MidarControl.budget(disturbs_time(recipe.data.classes, opposites, time_views))
    return recipe.method.passes + len(recipe.teachers) / 3


def ascent_passes(recipe: Recipe) -> float:
    """RADA's: once forwards; then each ascent of two copies goes forwards, and back to the pixels alone."""
    return 1 / 3 + 2 * recipe.options["ascent_steps"] * 2 / 3 if recipe.name == "rada" else 0.0


def derived_step(recipe: Recipe) -> float:
    """The seconds of a step, from one timed pass. It leaves out reading, augmenting and validating."""
    settings, samples = recipe.settings, recipe.length.batch_size * len(recipe.sources)
    seconds = passes(recipe) * _timed_pass(recipe.architecture, settings, samples, choose_device())
    if ascents := ascent_passes(recipe):  # they are in full precision
        in_full = replace(settings, precision="fp32")
        seconds += ascents * _timed_pass(recipe.architecture, in_full, samples, choose_device())
    return seconds


@cache
def _timed_pass(
    architecture: models.Architecture, settings: Settings, samples: int, device: torch.device
) -> float:
    timed = max(2, min(samples, PROBE_PIXELS[device.type] // (settings.frames * settings.size**2)))
    timed = samples if settings.frozen else timed
    with probe.seeded(0):
        network = models.build(architecture)
        fast.for_training(network, replace(settings, compile="never"), device, 1, stock=True)
        frame = (network.width, 1, 1) if settings.frozen else (3, settings.size, settings.size)
        clips = torch.rand(timed, settings.frames, *frame, device=device)
        for _ in range(2):  # the first pass warms up
            started = time.perf_counter()
            network(clips).logits.mean().backward()
            getattr(torch, device.type).synchronize()
            seconds = time.perf_counter() - started
    del network, clips
    torch.cuda.empty_cache()  # a worker may need this GPU
    return seconds * samples / timed
