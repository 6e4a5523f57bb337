"""Temporal views that keep their labels true: played backwards, "open" is "close"."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from midar_lib import augment
from midar_lib.errors import SettingError, require_known
from midar_lib.methods.base import Batch, Losses, Method, Task
from midar_lib.methods.teachers import TemporalTeacher

USUAL_PAIRS = (["open", "close"], ["take", "put"])


def opposite_labels(classes: tuple[str, ...], opposites: str = "auto") -> Tensor | None:
    """Each class's label when its clip plays backwards, (K,), or None where there is no pair."""
    if opposites in ("auto", "none"):
        pairs = [pair for pair in USUAL_PAIRS if opposites == "auto" and set(pair) <= set(classes)]
    else:
        pairs = [[name.strip() for name in pair.split(":")] for pair in str(opposites).split(",")]
    names = [name for pair in pairs for name in pair]
    if any(len(pair) != 2 for pair in pairs) or len(set(names)) < len(names):
        raise SettingError(
            f"opposites is {opposites!r}. Give auto, none, or pairs like sit:stand,push:pull, no class twice."
        )
    for name in names:
        require_known("class", name, classes)
    swaps = dict(pairs) | {second: first for first, second in pairs}
    return torch.tensor([classes.index(swaps.get(name, name)) for name in classes]) if swaps else None


def jitter_time(clips: Tensor, labels: Tensor, opposite: Tensor | None) -> tuple[Tensor, Tensor]:
    """`temporal_jitter`, but T-Reverse swaps the label. With no pairs, such a clip is left as it is."""
    numbers = torch.arange(clips.shape[1], device=clips.device).expand(len(clips), -1)
    order = augment.temporal_jitter(numbers)
    backwards = order[:, 0] > order[:, -1]  # T-Half and T-Drop never end before their start
    if opposite is None:
        return augment.pick_frames(clips, numbers.where(backwards[:, None], order)), labels
    return augment.pick_frames(clips, order), opposite[labels].where(backwards, labels)


class KnowsOpposites(Method):
    """A method with the setting `opposites`. Its `__init__` calls `pair_up`."""

    opposite: Tensor | None

    @classmethod
    def check(cls, classes: tuple[str, ...], options: Mapping[str, Any]) -> None:
        opposite_labels(classes, options.get("opposites", "auto"))

    def pair_up(self, opposites: str) -> None:
        self.register_buffer("opposite", opposite_labels(self.task.classes, opposites), persistent=False)


class SwappingTeacher(KnowsOpposites, TemporalTeacher):
    """The temporal teacher, on views whose labels stay true."""

    def __init__(self, task: Task, *, temperature: float = 0.3, opposites: str = "auto") -> None:
        super().__init__(task, temperature=temperature)
        self.pair_up(opposites)

    def losses(self, batch: Batch) -> Losses:
        views, labels = jitter_time(batch.views.flatten(0, 1), batch.labels.repeat(2), self.opposite)
        return self.view_losses(views, labels)
