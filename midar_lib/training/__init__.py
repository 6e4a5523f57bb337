"""The loop, its settings and presets, and the run folder."""
