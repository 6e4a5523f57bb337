"""Our recipe for MIDAR, and its control. Its changes were chosen on random toy kitchens and on phrases."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from midar_lib import augment, losses
from midar_lib.methods.base import Batch, Losses, Stage, Task
from midar_lib.methods.opposites import KnowsOpposites, SwappingTeacher, jitter_time, opposite_labels
from midar_lib.methods.student import Student
from midar_lib.methods.teachers import ColorTeacher, InvariantTeacher


def jitter_half(clips: Tensor, labels: Tensor, opposite: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each clip gets a temporal view with p = 0.5. Returns the clips and their labels."""
    views, view_labels = jitter_time(clips, labels, opposite)
    chosen = augment.uniform(clips) < 0.5
    return views.where(augment.per_clip(chosen), clips), view_labels.where(chosen, labels)


def disturbs_time(classes: tuple[str, ...], opposites: str, time_views: bool | None) -> bool:
    """Temporal views can change a label, as in lip reading. By default, they need opposite classes."""
    return opposite_labels(classes, opposites) is not None if time_views is None else time_views


class MidarPlus(KnowsOpposites, Student):
    """The student sees its teachers' views, and follows on each clip the teachers that are right about it."""

    default_teachers = ("color", "temporal-swap")
    needs_pixels = recolors = True

    def __init__(
        self,
        task: Task,
        *,
        color_views: bool = True,
        time_views: bool | None = None,
        gate: bool = True,
        plain_teachers: bool | None = None,
        warm_start: bool = True,
        opposites: str = "auto",
    ) -> None:
        super().__init__(task)
        self.color_views = color_views and task.jitter
        self.time_views = disturbs_time(task.classes, opposites, time_views)
        has_several = len(task.teachers) > 1  # the color teacher is the only one that knows jittered clips
        self.gate, self.plain_teachers = gate, has_several if plain_teachers is None else plain_teachers
        self.pair_up(opposites)
        if warm_start and not has_several:
            self.start_from_the_teacher()

    def start_from_the_teacher(self) -> None:
        for teacher in (copy() for copy in self.task.teacher_copies.values()):
            if teacher.architecture == self.network.architecture:
                self.network.load_state_dict(teacher.state_dict())

    @classmethod
    def teachers_for(cls, classes: tuple[str, ...], options: Mapping[str, Any]) -> tuple[str, ...]:
        with_time = disturbs_time(classes, options.get("opposites", "auto"), options.get("time_views"))
        return cls.default_teachers if with_time else ("color",)

    def losses(self, batch: Batch) -> Losses:
        plain, labels = batch.clips, batch.labels
        if self.time_views:
            plain, labels = jitter_half(plain, labels, self.opposite)
        clips = augment.color_jitter(plain) if self.color_views else plain
        teacher_probs, teacher_features = self.ask_teachers(plain if self.plain_teachers else clips)
        student = self.network(clips)
        if self.gate:
            weights = losses.gate(teacher_probs, labels)
            target = losses.gated_mixture(teacher_probs, weights)
            features = losses.gated_feature_distillation(student.features, teacher_features, weights)
            self.note_weights(weights.mean(dim=1))
        else:
            target = self.mix(teacher_probs, labels)
            features = losses.feature_distillation(student.features, teacher_features)
        return {
            "cross-entropy": losses.cross_entropy(student.logits, labels),
            "features": features,
            "outputs": losses.output_distillation(target, student.logits),
        }


class MidarControl(KnowsOpposites, InvariantTeacher):
    """No teachers: one network with the student's views and the teachers' loss, for as many passes."""

    kinds = MidarPlus.kinds
    needs_pixels = recolors = True

    def __init__(
        self,
        task: Task,
        *,
        contrastive: bool = True,
        temperature: float = 0.3,
        time_views: bool | None = None,
        opposites: str = "auto",
    ) -> None:
        super().__init__(task, temperature=temperature, contrastive=contrastive)
        if not contrastive:
            del self.projector  # such runs store no weights for it
        self.time_views = disturbs_time(task.classes, opposites, time_views)
        self.pair_up(opposites)

    @staticmethod
    def budget(time_views: bool) -> float:
        """The passes of `midar-plus`. Each teacher trains, and goes forwards in each step of the student."""
        teachers = (ColorTeacher, SwappingTeacher) if time_views else (ColorTeacher,)
        return MidarPlus.passes + sum(teacher.passes + 1 / 3 for teacher in teachers)

    def stages(self) -> list[Stage]:
        views = self.views if self.contrastive else self.views[:1]
        return [Stage(views=views, stretch=self.budget(self.time_views) / len(views))]

    def losses(self, batch: Batch) -> Losses:
        clips, labels = batch.views.flatten(0, 1), batch.labels.repeat(len(batch.views))
        if self.time_views:
            clips, labels = jitter_half(clips, labels, self.opposite)
        return self.view_losses(augment.color_jitter(clips) if self.task.jitter else clips, labels)
