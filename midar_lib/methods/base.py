"""A method is a module that turns a batch into named losses. The loop knows nothing more of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from midar_lib import losses, models
from midar_lib.sampling import segment_positions

Losses = dict[str, Tensor]
# (lengths (B,), frames, rng) -> the positions of one view (B, frames) or of several (B, views, frames)
Sampler = Callable[[np.ndarray, int, np.random.Generator | None], np.ndarray]


@dataclass(frozen=True)
class Task:
    """What a method is told about the run."""

    architecture: models.Architecture
    sources: tuple[str, ...] = ("source",)
    steps: int = 1
    pretext_ratio: float = 0.0
    backbone_weights: Mapping[str, Tensor] | None = None
    teachers: Mapping[str, models.Network] = field(default_factory=dict)  #: Frozen, and on the device.
    classes: tuple[str, ...] = ()  #: Their names, in the order of the labels.
    jitter: bool = True  #: Whether a sample keeps its class when its colors change.
    #: Each gives a teacher as it was trained, without the speed-ups that change its weights.
    teacher_copies: Mapping[str, Callable[[], models.Network]] = field(default_factory=dict)

    def new_network(self) -> models.Network:
        """A fresh network, from ImageNet where the settings ask for it."""
        network = models.build(self.architecture)
        if self.backbone_weights is not None:
            network.backbone.load_state_dict(self.backbone_weights)
        return network


@dataclass(frozen=True)
class Stage:
    """A part of training with a fresh optimizer."""

    name: str = "train"
    views: tuple[Sampler, ...] = (segment_positions,)
    start: float = 0.0  #: With `stop`, the part of the learning-rate schedule that it covers.
    stop: float = 1.0
    stretch: float = 1.0  #: Its schedule's length, as a multiple of the run's steps.
    scored: bool = True  #: Whether its checkpoints may be chosen.


@dataclass(frozen=True)
class Batch:
    """Equally many samples from each source, one source after the other, cropped and on the device."""

    views: Tensor  #: (V, B, T, 3, H, W) in [0, 1]. Each view has its own crop.
    labels: Tensor  #: (B,), or (B, H, W) for masks.
    stage: str = "train"

    @property
    def clips(self) -> Tensor:
        """The first view: (B, T, 3, H, W)."""
        return self.views[0]


class Method(nn.Module):
    """To add a method, subclass this and write `losses`.

    Keyword-only arguments of `__init__` become its settings.
    """

    kinds: ClassVar[tuple[str, ...]] = ("video", "image")  #: The kinds of data that it is made for.
    min_sources: ClassVar[int] = 1
    family: ClassVar[str] = "tsm"  #: The family of its networks, on anything but masks.
    views: ClassVar[tuple[Sampler, ...]] = (segment_positions,)
    default_teachers: ClassVar[tuple[str, ...]] = ()
    paper_lr: ClassVar[float | None] = None  #: Replaces the `paper` preset's learning rate on video.
    needs_pixels: ClassVar[bool] = False  #: If true, it cannot train on a frozen trunk's features.
    recolors: ClassVar[bool] = False  #: If true, it jitters colors itself where `task.jitter` allows.
    passes: ClassVar[float] = 1  #: A step's cost in forward and backward passes. Forward alone is 1/3.

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.network = task.new_network()  # the one that predicts
        self.notes: dict[str, Tensor] = {}  #: Set them in `losses`. The history gets their means.

    @classmethod
    def check(cls, classes: tuple[str, ...], options: Mapping[str, Any]) -> None:
        """Refuse settings that do not fit the data, before anything trains."""

    @classmethod
    def teachers_for(cls, classes: tuple[str, ...], options: Mapping[str, Any]) -> tuple[str, ...]:
        """Those of `default_teachers` that suit the data."""
        return cls.default_teachers

    def losses(self, batch: Batch) -> Losses:
        """The terms to minimise. The loop sums them and logs each by name."""
        raise NotImplementedError

    def stages(self) -> list[Stage]:
        return [Stage(views=self.views)]

    def parameter_groups(self, weight_decay: float, head_rate: float) -> list[dict[str, Any]]:
        """No decay on norms, biases or alpha; parameters named `head` learn `head_rate` times as fast."""
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                kind = (weight_decay if parameter.ndim > 1 else 0.0, head_rate if "head" in name else 1.0)
                groups.setdefault(kind, []).append(parameter)
        return [
            {"params": members, "weight_decay": decay, "rate": rate}
            for (decay, rate), members in groups.items()
        ]

    def clipped_together(self) -> list[nn.Module]:
        """The modules whose gradient norms are clipped, each on its own."""
        return [self]

    def after_step(self) -> None:
        """Runs after each update of the weights."""

    def by_source(self, values: Tensor) -> tuple[Tensor, ...]:
        """Split a batch's values (B, ...) into those of each source."""
        return values.chunk(len(self.task.sources))


def total(terms: Losses) -> Tensor:
    return torch.stack(list(terms.values())).sum()


def label_losses(output: models.Output, labels: Tensor, loss: Callable = losses.cross_entropy) -> Losses:
    """Cross-entropy. DeepLabv3+ also has an auxiliary head, whose cross-entropy counts 0.4."""
    terms = {"cross-entropy": loss(output.logits, labels)}
    if isinstance(output, models.WithAuxiliary):
        terms["auxiliary"] = 0.4 * loss(output.auxiliary, labels)
    return terms


class Baseline(Method):
    """Cross-entropy alone. Several sources are pooled."""

    kinds = ("video", "image", "segmentation")

    def losses(self, batch: Batch) -> Losses:
        return label_losses(self.network(batch.clips), batch.labels)
