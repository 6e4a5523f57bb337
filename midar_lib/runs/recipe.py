"""A recipe is everything that decides a run's weights. Its fingerprint names the run's folder."""

import logging
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from midar_lib import models
from midar_lib.data.dataset import Dataset, Samples
from midar_lib.errors import SettingError, require_known
from midar_lib.methods import METHODS, Method, MixStyle, Task
from midar_lib.models import backbones, timm_backbone
from midar_lib.runs import fingerprint, folder, own_code, pretrained, views
from midar_lib.runs.naming import MethodLike, method_class, name_of
from midar_lib.runs.run import Run, plain
from midar_lib.sampling import segment_positions
from midar_lib.storage import digest, find_run, home
from midar_lib.training import fast, loop, schedule
from midar_lib.training.fast.scaling import scaled_descend
from midar_lib.training.presets import resolve_settings
from midar_lib.training.schedule import Length
from midar_lib.training.settings import SETTING_TYPES, Settings, checked, options_of, resolve_options

TeacherLike = MethodLike | Run | Path
Teachers = Sequence[TeacherLike] | Mapping[str, TeacherLike]


def fresh_name() -> str:
    return f"run-{uuid.uuid4().hex[:8]}"


def settings_taken(method: MethodLike, teachers: Teachers | None = None) -> list[str]:
    """The names of the settings that a method, or a teacher that it has to train, takes."""
    cls = method_class(method)
    to_train = [teacher for teacher in _teacher_list(cls, teachers).values() if not isinstance(teacher, Run)]
    return list(
        dict.fromkeys([*SETTING_TYPES, *options_of(cls), *(n for t in to_train for n in settings_taken(t))])
    )


def _teacher_list(cls: type[Method], teachers: Teachers | None) -> dict[str, MethodLike | Run]:
    """Teachers by distinct names. A path, or text that is a folder and no method, opens a stored run."""
    if isinstance(teachers, str):
        teachers = teachers.split(",")
    if teachers is not None and bool(teachers) != bool(cls.default_teachers):
        raise SettingError(
            f"{name_of(cls)} takes {'at least one teacher' if cls.default_teachers else 'no teachers'}."
        )
    given = cls.default_teachers if teachers is None else teachers
    named: dict[str, MethodLike | Run] = {}
    for label, teacher in given.items() if isinstance(given, Mapping) else ((None, each) for each in given):
        if isinstance(teacher, Path) or (
            isinstance(teacher, str) and teacher not in METHODS and find_run(teacher).is_dir()
        ):
            teacher = Run(teacher)
        name = label or (teacher.name if isinstance(teacher, Run) else name_of(teacher))
        named[f"{name} {len(named) + 1}" if name in named else name] = teacher
    return named


def _require_fit(method: type[Method], data: Dataset, settings: Settings) -> None:
    """Refuse a method that cannot work on this data or this backbone."""

    def fits(cls: type[Method]) -> bool:
        needs_pixels = cls.needs_pixels or set(cls.views) != {segment_positions}
        return data.kind in cls.kinds and not (settings.frozen and needs_pixels)

    name, is_timm = name_of(method), settings.backbone.startswith("timm/")
    own_code.require_hooks(method)
    if not fits(method):
        reason = f"does not work on {data.kind} data"
        if data.kind in method.kinds:
            reason = "needs the pixels, and a frozen trunk keeps only features"
        fitting = [
            each
            for each, cls in METHODS.items()
            if all(map(fits, [cls, *map(METHODS.__getitem__, cls.default_teachers)]))
        ]
        raise SettingError(f"{name} {reason}. Choose from: {', '.join(fitting)}.")
    if data.kind == "segmentation" and (is_timm or settings.frozen):
        raise SettingError(
            "Masks need a backbone that trains and is not timm's: small, resnet18 or resnet50."
        )
    if (is_timm or settings.frozen) and (settings.recompute or issubclass(method, MixStyle)):
        what = "recompute" if settings.recompute else name
        raise SettingError(
            f"{what} works on a ResNet's stages. Set backbone to resnet18, resnet50 or resnet101."
        )
    sees_order = (
        not is_timm
        or settings.frozen
        or timm_backbone.first_convolutions(timm_backbone.outline(settings.backbone))
    )
    if data.kind == "video" and not sees_order:
        reason = (
            f"{settings.backbone} has no residual stages for the shift, so it cannot see the order of frames."
        )
        data.say_once(logging.WARNING, reason)


@dataclass(frozen=True, eq=False)
class Recipe:
    method: type[Method]
    data: Dataset
    sources: tuple[str, ...]
    seed: int
    settings: Settings
    options: dict[str, Any]
    teachers: "dict[str, Recipe | Run]"
    preset: str
    run_name: str  # stands for the code, where that is the user's own
    given: Mapping[str, Any]  # the settings as they were asked for

    @classmethod
    def of(
        cls,
        method: MethodLike,
        data: Dataset,
        source: str | Sequence[str] | None = None,
        seed: int = 0,
        preset: str | None = None,
        teachers: Teachers | None = None,
        run_name: str | None = None,
        **given: Any,
    ) -> "Recipe":
        """Check a request and fill in its defaults. It trains no run."""
        method, preset = method_class(method), preset or data.preset
        run_name = run_name or fresh_name()
        known = settings_taken(method, teachers)
        for name in given:
            require_known("setting", name, known)
        if source is None and len(data.domains) > 1:
            raise SettingError(
                f"Name the domains to train on, such as source={data.domains[0]!r} or "
                f"source={list(data.domains[:2])}. {data.name} has {', '.join(data.domains)}."
            )
        source = data.domains if source is None else source
        sources = (source,) if isinstance(source, str) else tuple(sorted(set(source)))
        settings = resolve_settings(data, preset, given, method.paper_lr)
        _require_fit(method, data, settings)
        seed, options = checked("seed", seed, int), resolve_options(method, given)
        teachers = method.teachers_for(data.classes, options) if teachers is None else teachers
        resolved: dict[str, Recipe | Run] = {}
        for name, teacher in _teacher_list(method, teachers).items():
            if isinstance(teacher, Run):
                resolved[name] = teacher
            else:
                its_own = {key: given[key] for key in settings_taken(teacher) if key in given}
                resolved[name] = cls.of(teacher, data, sources, seed, preset, None, run_name, **its_own)
        recipe = cls(method, data, sources, seed, settings, options, resolved, preset, str(run_name), given)
        recipe._check()
        if data.kind == "video" and not method.recolors:
            settings = replace(
                settings, jitter=True
            )  # so that no pilot is asked about a view that is not used
        first = replace(recipe, seed=0)  # all seeds decide alike
        return replace(recipe, settings=views.decided(settings, first.training, first.validation))

    def _check(self) -> None:
        for source in self.sources:
            require_known("domain", source, self.data.domains)
            if self.settings.select_on == "test" and not self.data.has_test_split(source):
                raise SettingError(
                    f"select_on=test needs a test split, and '{source}' has none. Use select_on=val."
                )
        if len(self.sources) < self.method.min_sources:
            raise SettingError(
                f"{self.name} needs {self.method.min_sources} or more source domains, and got "
                f"{', '.join(self.sources) or 'none'}. Name more, or try free-lunch, which needs only one."
            )
        self.method.check(self.data.classes, self.options)
        for name, teacher in self.teachers.items():
            if isinstance(teacher, Run):
                self._check_teacher(name, teacher)

    def _check_teacher(self, name: str, teacher: Run) -> None:
        def width(settings: Settings) -> int | None:
            return (
                None if self.options.get("feature_loss") == "none" else backbones.facts(settings.backbone)[0]
            )

        def trunk(settings: Settings) -> str:
            return f"{settings.backbone} at {settings.size} px" if settings.frozen else "none"

        for what, theirs, ours in [
            ("classes", teacher.classes, self.data.classes),
            ("frozen trunk", trunk(teacher.settings), trunk(self.settings)),
            ("frames", teacher.settings.frames, self.settings.frames),
            ("feature width", width(teacher.settings), width(self.settings)),
        ]:
            if theirs != ours:
                raise SettingError(
                    f"The teacher {name} has {what} {theirs}, and the student {ours}. They must match."
                )
        if extra := set(teacher.sources) - set(self.sources):
            raise SettingError(
                f"The teacher {name} trained on {', '.join(sorted(extra))}, so that is not unseen to the "
                "student. Add that to the student's sources, or use a teacher from the same sources."
            )

    @property
    def name(self) -> str:
        return name_of(self.method)

    @property
    def label(self) -> str:
        return f"{self.name} on {'+'.join(self.sources)}"

    @property
    def architecture(self) -> models.Architecture:
        settings = self.settings
        family = settings.segmenter if self.data.kind == "segmentation" else self.method.family
        names = ("backbone", "frames", "shift", "dropout", "freeze_norm", "size", "windows")
        chosen = {name: getattr(settings, name) for name in names}
        return models.Architecture(
            "head" if settings.frozen else family, classes=len(self.data.classes), **chosen
        )

    @cached_property
    def training(self) -> list[Samples]:
        if self.settings.select_on != "test":
            return [self.data.split(source, "train", self.seed, self.sources) for source in self.sources]
        table = self.data.table
        return [
            Samples(self.data, np.flatnonzero((table.domain == s) & (table.split != "test")))
            for s in self.sources
        ]

    @cached_property
    def validation(self) -> list[Samples]:
        part = "test" if self.settings.select_on == "test" else "val"
        return [self.data.split(source, part, self.seed, self.sources) for source in self.sources]

    @property
    def length(self) -> Length:
        return Length.of(self.settings, self.training)

    @cached_property
    def description(self) -> dict[str, Any]:
        """The recipe as plain text. No target domain has a part in it."""
        own_weights = pretrained.local_file(self.settings)
        return {
            "method": self.name,
            "options": {name: plain(value) for name, value in self.options.items()},
            "kind": self.data.kind,
            "classes": list(self.data.classes),
            "sources": list(self.sources),
            "data": [samples.fingerprint for samples in self.training + self.validation],
            "seed": self.seed,
            "settings": asdict(self.settings)
            | ({"weights": folder.file_hash(own_weights)} if own_weights else {}),
            "architecture": asdict(self.architecture),
            "steps": self.length.steps,
            "teachers": list(self.teachers),
            "teacher_runs": [teacher.fingerprint for teacher in self.teachers.values()],
            "code": ["named", self.run_name] if self.own_code else self._code,
        }

    @cached_property
    def _code(self) -> str | fingerprint.OwnCode:
        try:
            if not self.method.__module__.startswith("midar_lib."):
                raise fingerprint.OwnCode(self.name)
            speed_ups = fast.for_training, fast.for_teaching, scaled_descend
            return fingerprint.of_code(
                self.method, Task, loop.fit, schedule.new_optimizer, speed_ups, self.options
            )
        except fingerprint.OwnCode as reason:
            return reason

    @property
    def own_code(self) -> str:
        """What it would run that the library did not write, if anything."""
        return str(self._code) if isinstance(self._code, fingerprint.OwnCode) else ""

    @cached_property
    def changes(self) -> dict[str, Any]:
        """All that sets it apart from the method as it comes in this preset, through its teachers too."""

        def resolved(given: Mapping[str, Any]) -> dict[str, Any]:
            settings = asdict(resolve_settings(self.data, self.preset, given, self.method.paper_lr))
            return {
                name: plain(value) for name, value in (settings | resolve_options(self.method, given)).items()
            }

        chosen = resolved(self.given)
        changes = {
            name: chosen[name]
            for name in chosen.keys() & self.given.keys()
            if resolved({key: value for key, value in self.given.items() if key != name})[name]
            != chosen[name]
        }
        if self.own_code:
            changes["run_name"] = self.run_name
        usual = self.method.teachers_for(self.data.classes, self.options)
        if tuple(teacher.name for teacher in self.teachers.values()) != usual:
            changes["teachers"] = ",".join(teacher.name for teacher in self.teachers.values())
        shared = {name: "preset" for name in changes if name in SETTING_TYPES}
        for label, teacher in self.teachers.items():
            theirs = (shared if isinstance(teacher, Run) else {}) | teacher.changes
            changes |= {
                f"{label}.{name}": value for name, value in theirs.items() if value != changes.get(name)
            }
        return changes

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.description)

    @property
    def path(self) -> Path:
        readable = re.sub(r"[^A-Za-z0-9+]+", "-", f"{self.name}-{'+'.join(self.sources)}")[:60].strip("-")
        return home() / "runs" / f"{readable}-seed{self.seed}-{self.fingerprint}"

    @property
    def is_trained(self) -> bool:
        return folder.RunFolder(self.path).is_finished
