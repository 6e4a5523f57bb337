"""Time several sides in turns, each in a process of its own.

A shared machine's speed drifts by a third within minutes. Short stretches in turns give each side the
same drift, so it drops out of their ratios.
"""

import math
import multiprocessing
import sys
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats
from workload import Side, Workload, peak_memory

_side: Side  # of this process


def fresh_process() -> ProcessPoolExecutor:
    """Neither side may inherit the other's memory or settings."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _start(warm_up: int, module: str, *arguments: Any) -> None:
    global _side
    if sys.platform == "linux":
        multiprocessing.set_start_method("fork", force=True)  # for the peer's workers, as in a plain script
    _side = import_module(module).side(*arguments)
    _side.seconds(warm_up)


def _stretch(steps: int) -> float:
    return _side.seconds(steps)


def _notes() -> dict[str, float]:
    return {"memory": peak_memory() / 2**30} | _side.notes()


def in_turns(sides: Mapping[str, tuple], work: Workload, rounds: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each side's clips per second in each round, and its notes. A side is a module and its arguments."""
    if work.device.type == "cuda" and len(sides) > 1:  # its memory holds one side at a time
        rates, notes = zip(*(in_turns({name: sides[name]}, work, rounds) for name in sides), strict=True)
        return pd.concat(rates, axis=1), pd.concat(notes, axis=1)
    with ExitStack() as running:
        processes = {name: running.enter_context(fresh_process()) for name in sides}
        try:
            for name, process in processes.items():
                process.submit(_start, work.warm_up, *sides[name]).result()
            seconds = [
                {name: process.submit(_stretch, work.steps).result() for name, process in processes.items()}
                for _ in range(rounds)
            ]
            noted = {name: process.submit(_notes).result() for name, process in processes.items()}
        except torch.OutOfMemoryError:
            print(f"{', '.join(sides)} ran out of memory. Try a smaller --batch.")
            seconds, noted = rounds * [dict.fromkeys(sides, math.nan)], dict.fromkeys(sides, {})
    return work.batch / pd.DataFrame(seconds), pd.DataFrame(noted)


def ratio(first: pd.Series, second: pd.Series) -> str:
    """The geometric mean of the rounds' ratios, and how far its 95% interval reaches."""
    logs = np.log(first / second)
    reach = stats.t.ppf(0.975, len(logs) - 1) * logs.sem()
    return f"{math.exp(logs.mean()):.2f} ±{math.expm1(reach):.0%}"
