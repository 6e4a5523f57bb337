"""What both sides of the benchmark train on, and how each is timed."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from PIL import Image

from midar_lib.data.files import clips
from midar_lib.data.toy import KITCHENS, VERBS, render_clip
from midar_lib.experiments.tables import named_tables, variant
from midar_lib.storage import cores
from midar_lib.training.fast import precision

TASKS = ("baseline", "color", "temporal", "order", "student", "lfme", "evaluation", "table")
TABLES = "4,5a"  # the task `table` trains all their students
SOURCES = ("D1", "D2")
FRAMES, CLIP_LENGTH, CLIPS_PER_CLASS = 8, 40, 2
LEARNING_RATE = 1e-6  # random weights must stay finite; the rate costs no time

Step = Callable[[], object]


@dataclass(frozen=True)
class Workload:
    folder: Path
    size: int
    batch: int
    warm_up: int
    steps: int  # in one stretch
    recompute: bool = False
    peer_workers: int = 0
    peer_channels_last: bool = False
    peer_compiled: bool = False

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")

    @property
    def dtype(self) -> torch.dtype:
        """Of the tuned peer: bf16, unless this device would only emulate it."""
        return precision.choose("auto", self.device)

    @property
    def short_side(self) -> int:
        return round(self.size * 256 / 224)


def table_students() -> list[dict[str, Any]]:
    """The settings of each student of those tables."""
    rows = {name: variant(name) for table in named_tables(TABLES) for name in table.rows}
    return [dict(row.options) for row in rows.values() if row.method == "midar"]


def grainy_clip(verb: str, kitchen: str, seed: int, height: int) -> np.ndarray:
    """A toy clip at 16:9, with grain, since flat drawings would decode too quickly."""
    margin = round(height * (456 - 256) / 256 / 2)
    square = render_clip(verb, KITCHENS[kitchen], seed, height)
    wide = np.pad(square, ((0, 0), (0, 0), (margin, margin), (0, 0)), mode="reflect")
    return (
        (wide + np.random.default_rng(seed).integers(-6, 7, (*wide.shape[:3], 1)))
        .clip(0, 255)
        .astype(np.uint8)
    )


def write_footage(work: Workload) -> None:
    """The same clips twice: as videos for us, and as JPEG frames for the peer."""

    def write(source: str, label: int, number: int) -> None:
        frames = grainy_clip(VERBS[label], source, number, work.short_side)
        video = work.folder / "videos" / source / str(label) / f"{number}.mp4"
        pictures = work.folder / "frames" / source / str(label) / str(number)
        video.parent.mkdir(parents=True, exist_ok=True)
        pictures.mkdir(parents=True)
        video.write_bytes(clips.encode(list(frames)))
        for index, frame in enumerate(frames, start=1):
            Image.fromarray(frame).save(pictures / f"img_{index:05}.jpg", quality=85)

    with ThreadPoolExecutor(cores()) as writers:
        list(
            writers.map(
                lambda clip: write(*clip), product(SOURCES, range(len(VERBS)), range(CLIPS_PER_CLASS))
            )
        )


def seconds(step: Step, repeats: int) -> float:
    started = time.perf_counter()
    for _ in range(repeats):
        step()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


@dataclass(frozen=True)
class Side:
    """One side of a task, ready to be timed. One network's step takes the sum of share x step."""

    steps: list[tuple[float, Step]]
    notes: Callable[[], dict[str, float]] = dict  # asked after the timing

    def seconds(self, repeats: int) -> float:
        return sum(share * seconds(step, repeats) for share, step in self.steps) / repeats


def peak_memory() -> float:
    """On a GPU, torch's peak. On a CPU, the main process's; the peer's workers are not counted."""
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    memory = psutil.Process().memory_info()
    status = Path("/proc/self/status")
    return 1024.0 * int(status.read_text().split("VmHWM:")[1].split()[0]) if status.exists() else memory.rss


def matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The best matrix product that this machine computes, in FLOP per second."""
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=device).to(dtype)
    return 2 * side**3 * 4 / min(seconds(lambda: matrix @ matrix, 4) for _ in range(6))
