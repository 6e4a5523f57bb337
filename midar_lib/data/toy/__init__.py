"""Toy kitchens: seeded cartoons of eight kitchen actions, which need no download."""

from midar_lib.data.toy.actions import VERBS
from midar_lib.data.toy.camera import render_clip, render_still
from midar_lib.data.toy.dataset import STILL_VERBS, toy_kitchens
from midar_lib.data.toy.drawing import PARTS
from midar_lib.data.toy.kitchens import BACKGROUNDS, KITCHENS, Kitchen, random_kitchens, single_shifts

__all__ = [
    "BACKGROUNDS",
    "KITCHENS",
    "PARTS",
    "STILL_VERBS",
    "VERBS",
    "Kitchen",
    "random_kitchens",
    "render_clip",
    "render_still",
    "single_shifts",
    "toy_kitchens",
]
