"""`python -m midar_lib.course [LESSON...]`."""

import typer

from midar_lib.course.runner import main

typer.run(main)
