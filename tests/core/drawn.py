"""Small drawn data sets, in memory."""

import numpy as np
import pandas as pd

from midar_lib.data import Dataset


class Drawn:
    def __init__(self, clips):
        self.clips = clips

    def frames(self, row, positions, short_side):
        clip = self.clips[row][positions]
        at = np.linspace(0, clip.shape[1] - 1, short_side or clip.shape[1]).round().astype(int)
        return clip[:, at][:, :, at]


def drawn(draw, classes, per_class=12, domains="AB"):
    """`draw(label, rng)` gives a clip (T, 32, 32, 3)."""
    rng = np.random.default_rng(0)
    rows = [(domain, label) for domain in domains for label in range(len(classes)) for _ in range(per_class)]
    clips = [draw(label, rng) for _, label in rows]
    names = [f"{draw.__name__}-{number}" for number in range(len(rows))]
    table = pd.DataFrame(rows, columns=["domain", "label"]).assign(
        split="", group=names, key=names, origin=names
    )
    table = table.assign(frames=len(clips[0]), height=32, width=32)
    return Dataset("drawn", "video" if len(clips[0]) > 1 else "image", tuple(classes), table, Drawn(clips))


def _ground(rng, frames):
    return np.repeat(rng.integers(20, 70, (1, 32, 32, 3), np.uint8), frames, axis=0)


def left_or_right(label, rng):
    clip, top, start = _ground(rng, 8), rng.integers(4, 20), rng.integers(2, 8)
    for time, frame in enumerate(clip):
        frame[top : top + 8, start + 2 * time : start + 2 * time + 8] = 230
    return clip if label else clip[:, :, ::-1].copy()


def up_or_down(label, rng):
    return left_or_right(label, rng).swapaxes(1, 2).copy()


def red_or_orange(label, rng):
    image, (top, left) = _ground(rng, 1), rng.integers(4, 14, 2)
    image[:, top : top + 14, left : left + 14] = (220, 120 if label else 30, 30)
    return image


def red_row_or_orange_column(label, rng):
    image, (top, left) = _ground(rng, 1), rng.integers(4, 8, 2)
    image[:, top : top + 5, left : left + 20] = (220, 120 if label else 30, 30)
    return image.swapaxes(1, 2).copy() if label else image


def grey_row_or_column(label, rng):
    image, (top, left) = _ground(rng, 1), rng.integers(4, 8, 2)
    image[:, top : top + 5, left : left + 20] = 230
    return image.swapaxes(1, 2).copy() if label else image
