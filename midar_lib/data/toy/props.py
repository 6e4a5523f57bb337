"""The room, the hand, and the things that stand about. Small things are drawn with their foot at 0."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from midar_lib.data.toy.drawing import (
    Color,
    Shape,
    Track,
    bend,
    box,
    oval,
    placed,
    polygon,
    rod,
    shade,
    turn,
)

ROOM_WIDTH = 5  # the camera never looks past its ends
COUNTER_EDGE = 0.14  # where the wall meets the counter
WHITE, STEEL, DARK = (250, 250, 246), (150, 160, 172), (44, 38, 46)
WOOD, WATER, LEAF = (176, 118, 66), (60, 160, 245), (72, 156, 70)
RED, ORANGE, YELLOW, BRICK = (220, 56, 52), (245, 135, 35), (250, 208, 84), (180, 130, 115)
SKINS = ((244, 184, 146), (226, 158, 114), (196, 128, 88), (158, 102, 68))


class Palette(NamedTuple):
    wall: Color
    pattern: Color
    counter: Color
    cupboard: Color
    crockery: Color
    sleeve: Color
    skin: Color


def pick[Option](rng: np.random.Generator, options: Sequence[Option]) -> Option:
    return options[int(rng.integers(len(options)))]


def palette(hue: float, rng: np.random.Generator) -> Palette:
    """A kitchen's paint, a little different in every clip."""

    def mixed(hue_offset: float, saturation: float, value: float) -> Color:
        degrees = hue + hue_offset + rng.uniform(-18, 18)
        return shade(colorsys.hsv_to_rgb(degrees / 360 % 1, saturation, value), 255 * rng.uniform(0.96, 1.04))

    return Palette(
        wall=mixed(0, 0.14, 0.94),
        pattern=mixed(0, 0.42, 0.64),
        counter=mixed(20, 0.22, 0.66),
        cupboard=mixed(30, 0.50, 0.88),
        crockery=mixed(180, 0.62, 0.88),
        sleeve=mixed(60, 0.60, 0.50),
        skin=pick(rng, SKINS),
    )


def room(background: str, colors: Palette, rng: np.random.Generator) -> list[Shape]:
    """The wall and the counter, reaching well beyond the picture."""
    return [
        Shape(box(0, ROOM_WIDTH, 4), colors.wall, "wall"),
        *placed(_wall_pattern(background, colors, rng), complex(*rng.uniform(-0.08, 0.08, 2))),
        Shape(box((COUNTER_EDGE + 1) * 1j, ROOM_WIDTH, 2), colors.counter, "counter"),
        *_counter_pattern(background, colors),
        Shape(box(COUNTER_EDGE * 1j, ROOM_WIDTH, 0.02), shade(colors.counter, 0.8), "counter"),
    ]


def _wall_pattern(background: str, colors: Palette, rng: np.random.Generator) -> list[Shape]:
    columns, rows = np.arange(-11, 12) * 0.2, np.arange(-6, 2) * 0.2
    staggered = [x + 0.1 * (row % 2) + y * 1j for row, y in enumerate(rows) for x in columns]
    outlines, color = [], colors.pattern
    if background == "tiles":
        outlines = [box(x, 0.012, 4) for x in columns] + [box(y * 1j, ROOM_WIDTH, 0.012) for y in rows]
    elif background == "stripes":
        outlines = [box(x, 0.08, 4) for x in columns]
    elif background == "dots":
        outlines = [oval(spot, 0.035) for spot in staggered]
    elif background == "bricks":
        outlines = [box(spot + half, 0.17, 0.07) for spot in staggered for half in (0, 0.1 + 0.1j)]
        color = BRICK
    elif background == "shelves":
        return [shape for level in (-0.3j, -0.04j) for shape in placed(_shelf(colors, rng), level)]
    return [Shape(outline, color, "wall") for outline in outlines]


def _counter_pattern(background: str, colors: Palette) -> list[Shape]:
    """Wallpaper comes with a checked cloth, and bricks and shelves come with planks."""
    rows = (COUNTER_EDGE + 0.06 + 0.12 * np.arange(8)) * 1j
    if background in ("stripes", "dots"):
        spots = [x + 0.12 * (row % 2) + y for row, y in enumerate(rows) for x in np.arange(-9, 10) * 0.24]
        return [Shape(box(spot, 0.12, 0.12), shade(colors.counter, 1.22), "counter") for spot in spots]
    if background in ("bricks", "shelves"):
        return [
            Shape(box(y + 0.05j, ROOM_WIDTH, 0.018), shade(colors.counter, 0.65), "counter") for y in rows
        ]
    return []


def _shelf(colors: Palette, rng: np.random.Generator) -> list[Shape]:
    """It counts as wall, jars and all, so that a change of background changes no mask."""
    shapes = [Shape(box(0.015j, ROOM_WIDTH, 0.03), WOOD, "wall")]
    for x in np.arange(-12, 13) * 0.17 + rng.uniform(-0.02, 0.02, 25):
        height = rng.uniform(0.09, 0.13)
        shapes.append(
            Shape(box(x - 0.5j * height, 0.09, height), pick(rng, (colors.crockery, ORANGE)), "wall")
        )
        shapes.append(Shape(box(x - 1j * height, 0.06, 0.025), WHITE, "wall"))
    return shapes


def hand(at: Track, arm_angle: Track, colors: Palette, grip: Track = 1.0) -> list[Shape]:
    """A hand whose fingers close on `at`. At an angle of 0, the arm comes from the right."""
    skin, spread = colors.skin, 1 - grip
    fingers = [
        (
            rod(0.07 + y * 0.8j, -0.02 + 0.5 * abs(y) - 0.04 * spread + y * (1 + 0.7 * spread) * 1j, 0.015),
            tone,
        )
        for y, tone in zip((0.048, 0.016, -0.016, -0.046), (0.88, 1, 0.88, 1), strict=True)
    ]
    outlines = [
        *((outline, shade(skin, tone)) for outline, tone in fingers),
        (rod(0.11 - 0.03j, 0.045 - 0.085j + spread * (0.02 - 0.03j), 0.018), skin),
        (oval(0.095, 0.07, 0.06), skin),
        (box(0.19, 0.12, 0.076), skin),
        (polygon(0.23 - 0.052j, 1.5 - 0.11j, 1.5 + 0.11j, 0.23 + 0.052j), colors.sleeve),
        (box(0.235, 0.035, 0.116), WHITE),
    ]
    return placed([Shape(outline, color, "hand") for outline, color in outlines], at, turn(arm_angle))


def mug(colors: Palette) -> list[Shape]:
    return [
        Shape(bend(-0.09 - 0.11j, 0.055, 0.028, 80, 280), colors.crockery, "utensil"),
        Shape(
            polygon(-0.1 - 0.21j, 0.1 - 0.21j, 0.095 - 0.03j, 0.07, -0.07, -0.095 - 0.03j),
            colors.crockery,
            "utensil",
        ),
        Shape(oval(-0.21j, 0.1, 0.028), WHITE, "utensil"),
        Shape(oval(-0.207j, 0.078, 0.016), shade(WOOD, 0.55), "food"),
    ]


def apple(colors: Palette) -> list[Shape]:
    return [
        Shape(rod(-0.18j, 0.012 - 0.25j, 0.008), DARK, "food"),
        Shape(oval(-0.045, 0.045, 0.02) * turn(25) - 0.22j, LEAF, "food"),
        Shape(oval(-0.035 - 0.1j, 0.08, 0.102), RED, "food"),
        Shape(oval(0.035 - 0.1j, 0.08, 0.102), RED, "food"),
        Shape(rod(-0.075 - 0.12j, -0.058 - 0.155j, 0.01), (250, 170, 160), "food"),
    ]


def jar(colors: Palette) -> list[Shape]:
    return [
        Shape(
            polygon(
                -0.07 - 0.21j, 0.07 - 0.21j, 0.1 - 0.17j, 0.1 - 0.02j, 0.08, -0.08, -0.1 - 0.02j, -0.1 - 0.17j
            ),
            ORANGE,
            "food",
        ),
        Shape(box(-0.225j, 0.17, 0.045), colors.crockery, "food"),
        Shape(oval(-0.095j, 0.065, 0.045), WHITE, "food"),
    ]


SMALL_THINGS = (mug, apple, jar)
