"""What makes one kitchen differ from another."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from midar_lib.errors import SettingError, require_known

BACKGROUNDS = ("plain", "tiles", "stripes", "dots", "bricks", "shelves")
FACTORS = {
    "color": ("hue", "warmth", "light"),
    "speed": ("speed",),
    "background": ("background",),
    "shake": ("shake",),
}
RANGES = {"hue": (0, 360), "warmth": (-1, 1), "light": (0.2, 1.5), "speed": (0.25, 4), "shake": (0, 1)}


@dataclass(frozen=True)
class Kitchen:
    """A domain. None of its settings changes what the hand does."""

    hue: float = 180.0  # of the paint on walls, cupboards and crockery, in degrees
    warmth: float = 0.0  # of the lamp, from blue (-1) to orange (1)
    light: float = 1.0  # the lamp's brightness
    speed: float = 1.0  # how many times the action would fit into a clip
    background: str = "tiles"
    shake: float = 0.0  # from a tripod (0) to a camera worn on the head (1)

    def __post_init__(self) -> None:
        require_known("background", self.background, BACKGROUNDS)
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if not isinstance(value, Real) or not low <= float(value) <= high:
                raise SettingError(f"A kitchen's {name} is a number from {low} to {high}, not {value!r}.")
            object.__setattr__(self, name, float(value))  # 1 and 1.0 must give the same keys


KITCHENS = {
    "D1": Kitchen(hue=175, warmth=-0.1, light=1.0, speed=1.0, background="tiles", shake=0.0),
    "D2": Kitchen(hue=270, warmth=0.1, light=0.95, speed=2.2, background="bricks", shake=0.6),
    "D3": Kitchen(hue=230, warmth=0.35, light=1.0, speed=2.0, background="shelves", shake=0.7),
}


def random_kitchens(seed: int, count: int) -> dict[str, Kitchen]:
    """Fresh kitchens K1, K2, ... from the whole of RANGES, to try ideas on without a look at D1 to D3."""
    rng = np.random.default_rng(seed)
    return {
        f"K{number}": Kitchen(
            background=BACKGROUNDS[rng.integers(len(BACKGROUNDS))],
            **{name: rng.uniform(low, high) for name, (low, high) in RANGES.items()},
        )
        for number in range(1, count + 1)
    }


def single_shifts(source: Kitchen, target: Kitchen) -> dict[str, Kitchen]:
    """Four copies of `source`, each with one factor taken from `target`."""
    return {
        factor: replace(source, **{name: getattr(target, name) for name in names})
        for factor, names in FACTORS.items()
    }
