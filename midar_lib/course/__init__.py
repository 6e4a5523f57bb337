"""Helpers for the lessons and the assignments. `python -m midar_lib.course` runs the lessons."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:  # on first use, so that grading need not import torch
    if name == "Lesson":
        return import_module("midar_lib.course.lesson").Lesson
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
