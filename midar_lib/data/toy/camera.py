"""Films an action in a kitchen. The seed settles the action, and the kitchen only how it looks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from midar_lib.data.toy.actions import ACTIONS, BACKWARDS, VERBS, idle_place
from midar_lib.data.toy.drawing import Shape, label, paint, placed, turn
from midar_lib.data.toy.kitchens import Kitchen
from midar_lib.data.toy.props import SMALL_THINGS, palette, pick, room
from midar_lib.errors import SettingError, require_known

FRAMES = 40
LARGEST_SIZE = 2048
LARGEST_JOLT = 1.0  # sideways, as a share of the picture's side
NEXT_PLACE = 0.72  # how far apart the places of work stand along the counter


def render_clip(
    verb: str, kitchen: Kitchen, seed: int, size: int, positions: Sequence[int] | np.ndarray | None = None
) -> np.ndarray:
    """uint8 (40, size, size, 3), or only the frames at `positions`."""
    _check(verb, size)
    frames = np.arange(FRAMES) if positions is None else np.asarray(positions)
    if frames.ndim != 1 or not np.isin(frames, np.arange(FRAMES)).all():
        raise SettingError(f"positions is a list of frame numbers from 0 to {FRAMES - 1}, not {positions}.")
    shapes, jolts = _scene(verb, kitchen, seed, frames)
    return paint(shapes, size, jolts, _lamp(kitchen, seed))


def render_still(verb: str, kitchen: Kitchen, seed: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A snapshot, uint8 (size, size, 3), and its mask, uint8 (size, size), which indexes PARTS."""
    _check(verb, size)
    rng = np.random.default_rng([seed, 1])
    posed = replace(kitchen, speed=min(kitchen.speed, 1), shake=kitchen.shake / 4)  # the action is in view
    shapes, jolts = _scene(verb, posed, seed, rng.integers(FRAMES, size=1), clutter=int(rng.integers(4)))
    # One frame is far easier than a clip, so snapshots are taken carelessly.
    aim, zoom, tilt = complex(*rng.uniform(-0.14, 0.14, 2)), rng.uniform(0.7, 1.25), rng.uniform(-20, 20)
    shapes = placed(shapes, aim, zoom * turn(tilt))
    return paint(shapes, size, jolts, _lamp(kitchen, seed))[0], label(shapes, size, jolts)[0]


def _check(verb: str, size: int) -> None:
    require_known("verb", verb, VERBS)
    if not isinstance(size, int | np.integer) or not 1 <= size <= LARGEST_SIZE:
        raise SettingError(f"A toy picture's size is a whole number from 1 to {LARGEST_SIZE}, not {size!r}.")


def _scene(
    verb: str, kitchen: Kitchen, seed: int, frames: np.ndarray, clutter: int = 0
) -> tuple[list[Shape], np.ndarray]:
    """The shapes from back to front, and the camera's jolt in each frame."""
    if verb in BACKWARDS:
        verb, frames = BACKWARDS[verb], FRAMES - 1 - frames
    time = frames[:, None] / (FRAMES - 1)
    # The wall has a generator to itself, so that another background leaves all other draws as they were.
    rng, wall_rng = np.random.default_rng(seed).spawn(2)
    colors = palette(kitchen.hue, rng)
    jolts = kitchen.shake * _wobble(time, rng)
    aim, zoom, mirrored = complex(*rng.uniform(-0.04, 0.04, 2)), rng.uniform(0.92, 1.08), rng.random() < 0.5
    strokes = rng.random() + 2 * kitchen.speed * rng.uniform(0.9, 1.1) * time
    progress, gaze = _timing(time, kitchen.speed, rng)

    shapes = room(kitchen.background, colors, wall_rng)
    for side in (-1, 1):
        shapes += placed(idle_place(colors, rng), side * NEXT_PLACE)
    for _ in range(clutter):
        spot = pick(rng, (-1, 1)) * rng.uniform(0.3, 0.55) + 1j * rng.uniform(0.18, 0.4)
        shapes += placed(pick(rng, SMALL_THINGS)(colors), spot, rng.uniform(0.6, 1))
    shapes = placed(shapes + ACTIONS[verb](progress, strokes, colors, rng), aim, zoom)
    if mirrored:
        shapes = [Shape(-outline.conj(), color, part) for outline, color, part in shapes]
    return shapes, jolts + gaze


def _timing(time: np.ndarray, speed: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The action's progress (frames, 1), and how far the camera looks to the side (frames,).

    All clips are equally long, so they show only part of a slow action. Before and after a fast action,
    the camera looks at the next place. It turns either way, so that it does not reveal the direction.
    """
    clock = speed * time + rng.uniform(0.3, 0.7) * (1 - speed)
    progress = clock.clip(0, 1)
    return progress, pick(rng, (-1, 1)) * NEXT_PLACE * np.tanh(3 * (clock - progress)[:, 0])


def _wobble(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Three waves on each axis. Their phases are random, so a wobble is as likely as its reverse."""
    cycles, phases = rng.uniform(0.7, 3, (2, 1, 3)), rng.random((2, 1, 3))
    x, y = LARGEST_JOLT * np.sin(2 * np.pi * (cycles * time + phases)).mean(axis=-1)
    return x + 0.2j * y  # a head turns more than it nods


def _lamp(kitchen: Kitchen, seed: int) -> np.ndarray:
    """The factors for red, green and blue. The daylight differs a little from clip to clip."""
    daylight, warmer = np.random.default_rng([seed, 2]).uniform((0.85, -0.2), (1.1, 0.2))
    tint = 1 + (kitchen.warmth + warmer) * np.array([0.25, 0.0, -0.3])
    return daylight * kitchen.light * tint / tint.max()
