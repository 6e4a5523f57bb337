"""Films an action in a kitchen. The seed settles the action, and the kitchen only how it looks."""

from collections.abc import Sequence

import numpy as np

from midar_lib.data.toy.actions import ACTIONS, BACKWARDS, VERBS
from midar_lib.data.toy.drawing import Shape, label, paint, placed, turn
from midar_lib.data.toy.kitchens import Kitchen
from midar_lib.data.toy.props import SMALL_THINGS, palette, pick, room
from midar_lib.errors import SettingError, require_known

FRAMES = 40
LARGEST_SIZE = 2048
LARGEST_JOLT = 0.16  # as a share of the picture's side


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
    shapes, jolts = _scene(verb, kitchen, seed, rng.integers(FRAMES, size=1), clutter=int(rng.integers(4)))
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
    speed = kitchen.speed * rng.uniform(0.9, 1.1)
    strokes = rng.random() + 2 * speed * time

    shapes = room(kitchen.background, colors, wall_rng)
    for _ in range(clutter):
        spot = pick(rng, (-1, 1)) * rng.uniform(0.3, 0.55) + 1j * rng.uniform(0.18, 0.4)
        shapes += placed(pick(rng, SMALL_THINGS)(colors), spot, rng.uniform(0.6, 1))
    shapes = placed(shapes + ACTIONS[verb](_progress(time, speed), strokes, colors, rng), aim, zoom)
    if mirrored:
        shapes = [Shape(-outline.conj(), color, part) for outline, color, part in shapes]
    return shapes, jolts


def _progress(time: np.ndarray, speed: float) -> np.ndarray:
    """An S-curve from 0 to 1. It never rests, and it is the same backwards, so it hides the direction."""
    hurried = 0.5 + 0.5 * np.tanh(speed**2 * (2 * time - 1)) / np.tanh(speed**2)
    return 0.75 * hurried + 0.25 * time


def _wobble(time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Three waves on each axis. Their phases are random, so a wobble is as likely as its reverse."""
    cycles, phases = rng.uniform(1.5, 6, (2, 1, 3)), rng.random((2, 1, 3))
    x, y = LARGEST_JOLT * np.sin(2 * np.pi * (cycles * time + phases)).mean(axis=-1)
    return x + 1j * y


def _lamp(kitchen: Kitchen, seed: int) -> np.ndarray:
    """The factors for red, green and blue. The daylight differs a little from clip to clip."""
    daylight = np.random.default_rng([seed, 2]).uniform(0.96, 1.09)
    tint = 1 + kitchen.warmth * np.array([0.25, 0.0, -0.3])
    return daylight * kitchen.light * tint / tint.max()
