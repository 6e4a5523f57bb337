"""MIDAR's teachers. Each learns to classify, and also to ignore or to notice one kind of change."""

from itertools import permutations

import torch
from torch import Tensor, nn

from midar_lib import augment, losses, models
from midar_lib.methods.base import Batch, Losses, Method, Stage, Task
from midar_lib.sampling import ORDER_CLIPS, order_positions, segment_positions

ORDERS = list(permutations(range(ORDER_CLIPS)))


class InvariantTeacher(Method):
    """Learns to ignore whatever `perturb` changes: two perturbed views, cross-entropy and Eq. 1."""

    views = (segment_positions, segment_positions)
    passes = 2
    needs_pixels = True

    def __init__(self, task: Task, *, temperature: float = 0.3, contrastive: bool = True) -> None:
        super().__init__(task)
        self.temperature, self.contrastive = temperature, contrastive
        self.projector = models.projector(self.network.width)

    def perturb(self, clips: Tensor) -> Tensor:
        raise NotImplementedError

    def losses(self, batch: Batch) -> Losses:
        return self.view_losses(self.perturb(batch.views.flatten(0, 1)), batch.labels.repeat(2))

    def view_losses(self, views: Tensor, labels: Tensor) -> Losses:
        output = self.network(views)
        terms = {"cross-entropy": losses.cross_entropy(output.logits, labels)}
        if self.contrastive:
            embeddings = self.projector(output.features)
            terms["contrastive"] = losses.supervised_contrastive(embeddings, labels, self.temperature)
        return terms


class ColorTeacher(InvariantTeacher):
    def perturb(self, clips: Tensor) -> Tensor:
        return augment.color_jitter(clips)


class TemporalTeacher(InvariantTeacher):
    kinds = ("video",)
    needs_pixels = False

    def perturb(self, clips: Tensor) -> Tensor:
        return augment.temporal_jitter(clips)


class OrderTeacher(Method):
    """Learns to put three shuffled clips of an action in order (Eq. 2): beside classifying, or before it."""

    kinds = ("video",)
    passes = 1 + ORDER_CLIPS
    needs_pixels = True  # of more frames than are stored
    orders: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.order_head = nn.Linear(ORDER_CLIPS * self.network.width, len(ORDERS))
        self.register_buffer("orders", torch.tensor(ORDERS), persistent=False)

    def stages(self) -> list[Stage]:
        if self.task.pretext_ratio:
            pretext = Stage("pretext", (order_positions,), stretch=self.task.pretext_ratio, scored=False)
            return [pretext, Stage("fine-tune")]
        return [Stage("joint", (segment_positions, order_positions))]

    def order_logits(self, features: Tensor, order: Tensor) -> Tensor:
        """Shuffle the clips' features (B, 3, D) into ORDERS[order], join them and guess the order: (B, 6)."""
        shuffled = augment.pick_frames(features, self.orders[order])
        return self.order_head(shuffled.flatten(1))

    def losses(self, batch: Batch) -> Losses:
        output = self.network(batch.views.flatten(0, 1))
        logits, features = (values.unflatten(0, batch.views.shape[:2]) for values in output)
        terms = {}
        if batch.stage != "pretext":
            terms["cross-entropy"] = losses.cross_entropy(logits[0], batch.labels)
        if batch.stage != "fine-tune":
            order = torch.randint_like(batch.labels, len(ORDERS))
            guess = self.order_logits(features[-ORDER_CLIPS:].transpose(0, 1), order)
            terms["order"] = losses.clip_order(guess, order)
            self.notes["order accuracy"] = 100 * (guess.argmax(dim=1) == order).float().mean()
        return terms


class Naive(Method):
    """Table 1's control: one network with a color and a temporal contrastive head."""

    kinds = ("video",)
    views = (segment_positions, segment_positions)
    passes = 4
    needs_pixels = True

    def __init__(self, task: Task, *, temperature: float = 0.3) -> None:
        super().__init__(task)
        self.temperature = temperature
        self.projectors = nn.ModuleDict(
            {name: models.projector(self.network.width) for name in ("color", "temporal")}
        )

    def losses(self, batch: Batch) -> Losses:
        clips, labels = batch.views.flatten(0, 1), batch.labels.repeat(2)
        output = self.network(torch.cat([augment.color_jitter(clips), augment.temporal_jitter(clips)]))
        terms = {"cross-entropy": losses.cross_entropy(output.logits, labels.repeat(2))}
        for (name, projector), features in zip(
            self.projectors.items(), output.features.chunk(2), strict=True
        ):
            terms[f"{name} contrastive"] = losses.supervised_contrastive(
                projector(features), labels, self.temperature
            )
        return terms
