"""Candidate changes to MIDAR and LFME, each a switch. With none set, each is its paper's method."""

import copy
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from midar_lib import augment, losses
from midar_lib.methods.base import Batch, Losses, Method, Task
from midar_lib.methods.mixing import blend, draw_blends
from midar_lib.methods.student import Student
from midar_lib.methods.teachers import TemporalTeacher

OPPOSITES = (("open", "close"), ("take", "put"))


class Averaged(Method):
    """`learner` trains, and `network`, which predicts, is an average of its weights so far."""

    updates: Tensor

    def start_averaging(self, average: bool) -> None:
        self.average, self.learner = average, self.network
        self.network = copy.deepcopy(self.learner).requires_grad_(False)
        self.register_buffer("updates", torch.zeros(()))

    @torch.no_grad()
    def after_step(self) -> None:
        self.updates += 1
        share = 4 / (self.updates + 3) if self.average else 1.0
        for mean, new in zip(
            self.network.state_dict().values(), self.learner.state_dict().values(), strict=True
        ):
            if mean.is_floating_point():
                mean.lerp_(new, share)


def reversed_labels(classes: tuple[str, ...]) -> Tensor | None:
    swaps = {a: b for pair in OPPOSITES if set(pair) <= set(classes) for a, b in (pair, pair[::-1])}
    return torch.tensor([classes.index(swaps.get(name, name)) for name in classes]) if swaps else None


def time_views(clips: Tensor, labels: Tensor, opposite: Tensor | None) -> tuple[Tensor, Tensor]:
    numbers = torch.arange(clips.shape[1], device=clips.device).expand(len(clips), -1)
    orders = torch.stack([augment.t_half(numbers), augment.t_drop(numbers), augment.t_reverse(numbers)], 1)
    choice = torch.randint(2 if opposite is None else 3, (len(clips), 1), device=clips.device)
    if opposite is not None:
        labels = opposite.to(labels.device)[labels].where(choice[:, 0] == 2, labels)
    return augment.pick_frames(clips, augment.pick_frames(orders, choice)[:, 0]), labels


def random_filter(clips: Tensor) -> Tensor:
    count, frames = clips.shape[:2]
    kernels = torch.randn(count * 3, 3, 3, 3, device=clips.device) / 27**0.5
    side_by_side = F.pad(clips.transpose(0, 1).flatten(1, 2), (1, 1, 1, 1), mode="replicate")
    filtered = F.conv2d(side_by_side, kernels, groups=count).unflatten(1, (count, 3)).transpose(0, 1)
    spread, mean = torch.std_mean(filtered, dim=(1, 3, 4), keepdim=True)
    own_spread, own_mean = torch.std_mean(clips, dim=(1, 3, 4), keepdim=True)
    filtered = (filtered - mean) * own_spread / (spread + 1e-6) + own_mean
    share = augment.uniform(clips) * (augment.uniform(clips) < 0.5)
    return torch.lerp(clips, filtered, augment.per_clip(share)).clamp_(0, 1)


def strong_color(clips: Tensor) -> Tensor:
    return augment.color_jitter(clips, strength=0.6, hue=0.5)


class SwappingTeacher(TemporalTeacher):
    def losses(self, batch: Batch) -> Losses:
        opposite = reversed_labels(self.task.classes)
        clips, labels = time_views(batch.views.flatten(0, 1), batch.labels.repeat(2), opposite)
        output = self.network(clips)
        embeddings = self.projector(output.features)
        return {
            "cross-entropy": losses.cross_entropy(output.logits, labels),
            "contrastive": losses.supervised_contrastive(embeddings, labels, self.temperature),
        }


class MidarPlus(Averaged, Student):
    def __init__(
        self,
        task: Task,
        *,
        average: bool = False,
        color: Literal["none", "teacher", "strong"] = "none",
        time: Literal["none", "teacher", "swap"] = "none",
        filters: bool = False,
        mixed: bool = False,
        gate: bool = False,
        projectors: bool = False,
        guidance: bool = False,
        plain_teachers: bool = False,
    ) -> None:
        super().__init__(task)
        self.color, self.time, self.filters, self.mixed = color, time, filters, mixed
        self.gate, self.guidance, self.plain_teachers = gate, guidance, plain_teachers
        width = self.network.width
        self.projectors = nn.ModuleList(
            nn.Linear(width, width) if projectors else nn.Identity() for _ in task.teachers
        )
        self.start_averaging(average)

    def losses(self, batch: Batch) -> Losses:
        plain, labels = batch.clips, batch.labels
        if self.time != "none":
            moved, new_labels = (
                (augment.temporal_jitter(plain), labels)
                if self.time == "teacher"
                else time_views(plain, labels, reversed_labels(self.task.classes))
            )
            chosen = augment.uniform(plain) < 0.5
            plain, labels = moved.where(augment.per_clip(chosen), plain), new_labels.where(chosen, labels)
        truth = F.one_hot(labels, self.task.architecture.classes).float()
        if self.mixed:
            partners, shares = draw_blends(plain, 0.2)
            plain, truth = blend(plain, partners, shares), blend(truth, partners, shares)
        clips = {"none": nn.Identity(), "teacher": augment.color_jitter, "strong": strong_color}[self.color](
            plain
        )
        if self.filters:
            clips = random_filter(clips)
        probs, features = self.ask_teachers(plain if self.plain_teachers else clips)
        student = self.learner(clips)
        projected = torch.stack([projector(student.features) for projector in self.projectors])
        errors = (projected - features).square().mean(dim=2)
        if self.gate:
            weights = F.normalize((probs * truth).sum(dim=2) + 1e-6, p=1, dim=0)
            target, errors = (weights[..., None] * probs).sum(dim=0), len(errors) * weights * errors
        else:
            target = self.mix(probs, labels)
        return {
            "cross-entropy": F.cross_entropy(student.logits, truth),
            "features": errors.mean(dim=1).sum(),
            "outputs": losses.expert_guidance(student.logits, target)
            if self.guidance
            else losses.output_distillation(target, student.logits),
        }
