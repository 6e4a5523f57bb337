"""Figures and widgets. Nothing here trains."""
