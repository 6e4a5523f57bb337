"""Flat shapes, and how they become pixels.

A point is a complex number x + yj, so adding moves a shape and multiplying turns it. The picture spans
-0.5 to 0.5, with y downwards. A number that changes during a clip is a column (frames, 1), and
broadcasting turns an outline (corners,) into (frames, corners): a whole clip is laid out at once.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

PARTS = ("wall", "counter", "hand", "furniture", "utensil", "food", "water")
OVERSAMPLING = 3  # smooths the edges; odd, so that a pixel has a centre for its label

Color = tuple[float, ...]  # red, green and blue, from 0 to 255
Track = Any  # a number or a point, or a column of them with one row per frame

_CIRCLE = np.exp(2j * np.pi * np.arange(24) / 24)
_HALF_CIRCLE = np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 6))


class Shape(NamedTuple):
    outline: np.ndarray
    color: Color
    part: str


def turn(degrees: Track) -> Track:
    """Multiply by this to turn clockwise."""
    return np.exp(1j * np.radians(degrees))


def polygon(*corners: Track) -> np.ndarray:
    return np.hstack(np.broadcast_arrays(*corners))


def box(centre: Track, width: Track, height: Track) -> np.ndarray:
    return centre + width * np.array([-0.5, 0.5, 0.5, -0.5]) + height * np.array([-0.5j, -0.5j, 0.5j, 0.5j])


def oval(centre: Track, x_radius: Track, y_radius: Track = None) -> np.ndarray:
    return centre + x_radius * _CIRCLE.real + 1j * (x_radius if y_radius is None else y_radius) * _CIRCLE.imag


def rod(start: Track, end: Track, radius: Track) -> np.ndarray:
    """A thick line with round ends."""
    cap = radius * np.exp(1j * np.angle(end - start)) * _HALF_CIRCLE
    return np.concatenate(np.broadcast_arrays(end + cap, start - cap), axis=-1)


def arc(centre: Track, x_radius: float, y_radius: float, start: float, end: float) -> np.ndarray:
    """Part of an oval's edge, clockwise between two angles."""
    points = turn(np.linspace(start, end, 12))
    return centre + x_radius * points.real + 1j * y_radius * points.imag


def bend(centre: complex, radius: float, thickness: float, start: float, end: float) -> np.ndarray:
    """Part of a ring: a handle, or the neck of a tap."""
    outer, inner = radius + thickness / 2, radius - thickness / 2
    return np.concatenate([arc(centre, outer, outer, start, end), arc(centre, inner, inner, end, start)])


def placed(shapes: Sequence[Shape], at: Track, scale: Track = 1.0) -> list[Shape]:
    """Shapes drawn around 0, moved to `at`. A complex scale also turns them."""
    return [Shape(at + scale * outline, color, part) for outline, color, part in shapes]


def shade(color: Color, factor: float) -> Color:
    return tuple(factor * channel for channel in color)


def paint(shapes: Sequence[Shape], size: int, jolts: np.ndarray, lamp: np.ndarray) -> np.ndarray:
    """uint8 (frames, size, size, 3). `jolts` (frames,) moves the camera; `lamp` (3,) scales the colors."""
    colors = (np.array([shape.color for shape in shapes]) * lamp).clip(0, 255).astype(int)
    frames = np.empty((len(jolts), size, size, 3), np.uint8)
    for index, canvas in enumerate(_canvases("RGB", shapes, list(map(tuple, colors.tolist())), size, jolts)):
        frames[index].flat = np.frombuffer(canvas.reduce(OVERSAMPLING).tobytes(), np.uint8)
    return frames


def label(shapes: Sequence[Shape], size: int, jolts: np.ndarray) -> np.ndarray:
    """uint8 (frames, size, size): the index into PARTS of what lies at each pixel's centre."""
    canvases = _canvases("L", shapes, [PARTS.index(shape.part) for shape in shapes], size, jolts)
    centres = slice(OVERSAMPLING // 2, None, OVERSAMPLING)
    return np.stack([np.asarray(canvas)[centres, centres] for canvas in canvases])


def _canvases(
    mode: str, shapes: Sequence[Shape], inks: list, size: int, jolts: np.ndarray
) -> Iterator[Image.Image]:
    """One oversampled picture per frame. What lies behind the first moving shape is drawn only once."""
    side = size * OVERSAMPLING
    offsets = np.round(jolts * side)
    corner = complex(offsets.real.min(), offsets.imag.min())  # of all that the camera sees
    moving = next((index for index, shape in enumerate(shapes) if shape.outline.ndim == 2), len(shapes))

    def in_pixels(outline: np.ndarray, corner: Track) -> list:
        points = np.ascontiguousarray((outline + 0.5 + 0.5j) * side + corner)
        return np.floor(points.view(np.float64)).tolist()

    backdrop = Image.new(mode, (side + int(np.ptp(offsets.real)), side + int(np.ptp(offsets.imag))))
    pen = ImageDraw.Draw(backdrop)
    for shape, ink in zip(shapes[:moving], inks, strict=False):
        pen.polygon(in_pixels(shape.outline, -corner), ink)

    outlines = [in_pixels(shape.outline, -offsets[:, None]) for shape in shapes[moving:]]
    for frame, offset in enumerate((offsets - corner).tolist()):
        left, top = int(offset.real), int(offset.imag)
        canvas = backdrop.crop((left, top, left + side, top + side))
        pen = ImageDraw.Draw(canvas)
        for outline, ink in zip(outlines, inks[moving:], strict=True):
            pen.polygon(outline[frame], ink)
        yield canvas
