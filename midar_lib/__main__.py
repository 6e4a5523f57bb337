"""`python -m midar_lib` is the `midar` command."""

from midar_lib.cli import main

main()
