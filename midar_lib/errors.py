"""The errors that a user can mend. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class MidarError(Exception):
    """The base of these errors. A message names the file or setting at fault, and says what to do."""


class DataError(MidarError):
    """The data cannot be used as it is."""


class SettingError(MidarError):
    """A setting, method or domain is unknown or out of range."""


class RunError(MidarError):
    """A stored run cannot be opened."""


class TrainingError(MidarError):
    """Training cannot go on: the loss is not finite, or memory or disk ran out."""


def require_known(what: str, name: str, known: Iterable[str]) -> None:
    """Refuse a name that is not known, and offer the nearest one."""
    names = list(known)
    if name not in names:
        by_lower_case = {known_name.lower(): known_name for known_name in names}
        nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
        hint = f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
        raise SettingError(f"Unknown {what} '{name}'.{hint} Choose from: {', '.join(names)}.")
