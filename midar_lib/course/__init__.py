"""What the lessons in notebooks/ stand on. `python -m midar_lib.course` runs them."""

from midar_lib.course.lesson import Lesson

__all__ = ["Lesson"]
