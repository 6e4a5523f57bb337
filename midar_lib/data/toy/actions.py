"""The eight verbs as moving shapes. Only six are drawn: put and close are take and open, backwards.

Each gets `progress`, from 0 to 1, and `strokes`, a count of back-and-forth movements, as columns.
"""

import numpy as np
from numpy.random import Generator

from midar_lib.data.toy.drawing import Shape, Track, arc, bend, box, oval, placed, polygon, rod, shade, turn
from midar_lib.data.toy.props import (
    DARK,
    LEAF,
    ORANGE,
    RED,
    SMALL_THINGS,
    STEEL,
    WATER,
    WHITE,
    WOOD,
    YELLOW,
    Palette,
    hand,
    mug,
    pick,
)

VERBS = ("take", "put", "open", "close", "wash", "cut", "mix", "pour")
BACKWARDS = {"put": "take", "close": "open"}


def ramp(progress: Track, start: float, end: float) -> Track:
    """0 until `start`, 1 from `end` on, and a straight line between."""
    return np.clip((progress - start) / (end - start), 0, 1)


def take(progress: Track, strokes: Track, colors: Palette, rng: Generator) -> list[Shape]:
    foot = -0.07 + 0.3j
    reach, lift = ramp(progress, 0, 0.18), ramp(progress, 0.18, 1)
    carried = foot + lift * complex(rng.uniform(0, 0.1), -rng.uniform(0.24, 0.3))
    nearness = 1 + lift  # it comes towards us, so it grows
    palm = 0.08 - 0.12j + (1 - reach) * 0.17
    thing = placed(pick(rng, SMALL_THINGS)(colors), 0, 1.1)
    holder = hand(palm, rng.uniform(-25, -5) + 25 * lift, colors, grip=reach**2)
    return [
        Shape(oval(foot - 0.02j, 0.3, 0.12), WHITE, "utensil"),
        Shape(oval(foot - 0.02j, 0.27 * (1 - lift), 0.1 * (1 - lift)), DARK, "utensil"),  # its shadow
        *placed(thing + holder, carried, nearness),
    ]


def open_(progress: Track, strokes: Track, colors: Palette, rng: Generator) -> list[Shape]:
    width, height, hinge = rng.uniform(0.46, 0.52), rng.uniform(0.52, 0.58), 0.22 - 0.04j
    centre = hinge - width / 2
    swing = np.exp(1j * np.arccos(1 - progress * rng.uniform(1.05, 1.2)))  # the gap widens evenly

    def on_door(points: Track) -> Track:
        """x runs from the hinge (0) to the free edge (1), which grows as it swings towards us."""
        nearness = 1 + 0.25 * points.real * swing.imag
        return hinge - width * points.real * swing.real + 1j * height * points.imag * nearness

    knob = on_door(np.array([0.85 + 0.08j]))
    return [
        Shape(box(centre, width + 0.06, height + 0.06), shade(colors.cupboard, 0.65), "furniture"),
        Shape(box(centre - 1j * (height / 2 + 0.035), width + 0.11, 0.035), WOOD, "furniture"),
        Shape(box(centre, width, height), DARK, "furniture"),
        *placed(mug(colors), centre + rng.uniform(-0.08, 0.08) - 0.02j, 0.6),
        *placed(pick(rng, SMALL_THINGS)(colors), centre + rng.uniform(-0.1, 0.1) + 0.5j * height, 0.6),
        Shape(box(centre - 0.01j, width, 0.022), WOOD, "furniture"),
        Shape(on_door(box(0.5, 1, 1)), colors.cupboard, "furniture"),
        Shape(on_door(box(0.45, 0.58, 0.74)), WHITE, "furniture"),
        Shape(rod(knob - 0.09j, knob + 0.04j, 0.016), WOOD, "furniture"),
        *hand(knob + 0.01 + 0.02j, rng.uniform(35, 55) + 15 * progress, colors),
    ]


def wash(progress: Track, strokes: Track, colors: Palette, rng: Generator) -> list[Shape]:
    plate = 0.03 + 0.1j + 0.05 * turn(360 * strokes)
    stains = plate + 0.065 * turn(rng.uniform(0, 360) + np.array([0, 130, 220]))
    foam = [(-0.17 + 0.27j, 0.05), (-0.09 + 0.3j, 0.04), (0.17 + 0.29j, 0.045)]
    splashes = [(side, (2 * strokes + delay) % 1) for side, delay in ((-1, 0), (1, 0.3), (-0.6, 0.6))]
    return [
        Shape(oval(0.27j, 0.35, 0.125), shade(STEEL, 1.35), "furniture"),
        Shape(oval(0.275j, 0.31, 0.095), shade(WATER, 0.85), "water"),
        Shape(box(-0.24 - 0.01j, 0.055, 0.43), shade(STEEL, 0.75), "furniture"),
        Shape(bend(-0.125 - 0.22j, 0.115, 0.055, 180, 360), shade(STEEL, 0.75), "furniture"),
        Shape(box(-0.01 - 0.205j, 0.08, 0.04), DARK, "furniture"),
        Shape(rod(-0.25 + 0.07j, -0.33 + 0.03j, 0.018), RED, "furniture"),
        Shape(oval(plate, 0.165), colors.crockery, "utensil"),
        Shape(oval(plate, 0.125), WHITE, "utensil"),
        *(Shape(oval(stains[:, [n]], 0.042 * (1 - progress)), WOOD, "food") for n in range(3)),
        Shape(
            polygon(-0.035 - 0.185j, 0.015 - 0.185j, plate.imag * 1j + 0.028, plate.imag * 1j - 0.048),
            WATER,
            "water",
        ),
        *(
            Shape(rod(drop, drop + 0.02j, 0.014), WATER, "water")
            for side, age in splashes
            for drop in [0.07j + 0.2 * side * age + 0.4j * age * (age - 0.7)]
        ),
        *(Shape(oval(spot, radius * (0.3 + progress)), WHITE, "water") for spot, radius in foam),
        *hand(plate + 0.13, rng.uniform(-20, 15), colors),
    ]


def cut(progress: Track, strokes: Track, colors: Palette, rng: Generator) -> list[Shape]:
    peel, flesh = pick(rng, ((ORANGE, YELLOW), (LEAF, (205, 235, 160)), (RED, (250, 175, 165))))
    level, cut_end = 0.22j, 0.1 - 0.2 * progress
    raised = 0.5 + 0.5 * np.cos(2 * np.pi * strokes)
    blade = np.concatenate([[-0.33 - 0.03j, -0.03j, 0.085j], arc(-0.15 - 0.03j, 0.18, 0.115, 90, 170)])
    knife = [
        Shape(blade, shade(STEEL, 1.4), "utensil"),
        Shape(blade.real + 0.75j * blade.imag - 0.008j, shade(STEEL, 0.8), "utensil"),
        Shape(rod(-0.01j, 0.17 - 0.01j, 0.028), DARK, "utensil"),
    ]
    heel, tilt = cut_end + 0.13 + 0.11j - 0.22j * raised, -26 + 22 * raised
    slices = []
    for number in range(4):
        spot = 0.21 - 0.065 * number + level + 0.02j
        radius = 0.062 * ramp(progress, 0.25 * number - 0.1, 0.25 * number)
        slices.append(Shape(oval(spot, 0.7 * radius, radius), peel, "food"))
        slices.append(Shape(oval(spot, 0.45 * radius, 0.72 * radius), flesh, "food"))
    return [
        Shape(
            polygon(-0.32 + 0.19j, 0.32 + 0.19j, 0.38 + 0.34j, -0.38 + 0.34j), shade(WOOD, 1.25), "utensil"
        ),
        Shape(box(0.355j, 0.76, 0.03), shade(WOOD, 0.85), "utensil"),
        *(Shape(rod(level - 0.28, level - 0.37 + y, 0.016), LEAF, "food") for y in (-0.06j, 0, 0.05j)),
        Shape(rod(level - 0.24, level + cut_end - 0.05, 0.06), peel, "food"),
        *slices,
        *placed(knife, heel, turn(tilt)),
        *hand(heel + 0.08 * turn(tilt), tilt + rng.uniform(-5, 20), colors),
    ]


def mix(progress: Track, strokes: Track, colors: Palette, rng: Generator) -> list[Shape]:
    rim, radius = 0.08j, rng.uniform(0.27, 0.31)

    def around(share: Track, lag: float) -> Track:
        direction = turn(360 * strokes - lag)
        return rim + share * (radius * direction.real + 0.09j * direction.imag)

    scoop = around(0.55, 0)
    fist = 0.75 * scoop.real + 0.06 + 1j * (scoop.imag - 0.29)
    berry = pick(rng, (RED, shade(WOOD, 0.6), LEAF))
    return [
        Shape(box(rim + 0.245j, 0.24, 0.04), shade(colors.crockery, 0.75), "utensil"),
        Shape(arc(rim, radius, 0.25, 0, 180), colors.crockery, "utensil"),
        Shape(oval(rim, radius, 0.105), WHITE, "utensil"),
        Shape(oval(rim, radius - 0.03, 0.08), YELLOW, "food"),
        Shape(
            oval(rim, progress * (radius - 0.04), progress * 0.07), tuple(np.add(YELLOW, berry) / 2), "food"
        ),
        *(
            Shape(oval(around(0.6, lag), 0.04 - 0.03 * progress, 0.024 - 0.018 * progress), berry, "food")
            for lag in (90, 180, 270)
        ),
        Shape(rod(scoop, scoop + 1.35 * (fist - scoop), 0.018), shade(WOOD, 0.8), "utensil"),
        Shape(oval(scoop - 0.025j, 0.045, 0.055), shade(WOOD, 0.8), "utensil"),
        *hand(fist, rng.uniform(-20, 10), colors),
    ]


def pour(progress: Track, strokes: Track, colors: Palette, rng: Generator) -> list[Shape]:
    drink = pick(rng, (ORANGE, RED, shade(WOOD, 0.6)))
    foot, tilt = -0.15 + 0.35j, -18 - 48 * progress + 3 * np.sin(2 * np.pi * strokes)
    spout = foot + 0.04 - 1j * (rng.uniform(0.42, 0.47) - 0.08 * progress)
    depth = 0.02 + 0.19 * progress
    jug = [  # its spout is at 0
        Shape(bend(0.24 + 0.13j, 0.07, 0.03, -100, 100), shade(colors.crockery, 0.8), "utensil"),
        Shape(
            np.concatenate([[0.06 + 0.07j, 0, 0.24, 0.22 + 0.07j], arc(0.14 + 0.19j, 0.12, 0.12, -25, 205)]),
            colors.crockery,
            "utensil",
        ),
        Shape(box(0.14 + 0.18j, 0.235, 0.04), WHITE, "utensil"),
    ]
    landing = foot - 0.03j
    return [
        Shape(
            polygon(foot - 0.085, foot + 0.085, foot + 0.115 - 0.26j, foot - 0.115 - 0.26j), WHITE, "utensil"
        ),
        Shape(oval(foot - 0.26j, 0.115, 0.022), shade(STEEL, 1.25), "utensil"),
        Shape(
            polygon(
                foot - 0.068 - 0.02j,
                foot + 0.068 - 0.02j,
                foot + 0.07 + depth * (0.11 - 1j) - 0.02j,
                foot - 0.07 - depth * (0.11 + 1j) - 0.02j,
            ),
            drink,
            "food",
        ),
        Shape(
            polygon(
                spout + 0.025,
                spout - 0.012,
                spout - 0.05 + 0.08j,
                landing - 0.02,
                landing + 0.012,
                spout - 0.012 + 0.09j,
            ),
            drink,
            "food",
        ),
        *placed(jug, spout, turn(tilt)),
        *hand(spout + (0.32 + 0.13j) * turn(tilt), 0.4 * tilt + rng.uniform(10, 30), colors),
    ]


ACTIONS = {"take": take, "open": open_, "wash": wash, "cut": cut, "mix": mix, "pour": pour}


def idle_place(colors: Palette, rng: Generator) -> list[Shape]:
    """A sink, a board, a bowl or a glass where nobody works: the shapes of an action that stand still."""
    start = np.zeros((1, 1))
    shapes = pick(rng, (wash, cut, mix, pour))(start, start, colors, rng)
    return [shape for shape in shapes if shape.outline.ndim == 1 and shape.part != "food"]
