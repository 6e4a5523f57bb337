"""Which domains train and which test, and the runs that follow from that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from midar_lib.data import Dataset
from midar_lib.errors import SettingError, require_known
from midar_lib.training.recipe import Recipe, method_class, settings_taken

VIDEO_METHODS = ("baseline", "color", "temporal", "order", "midar")
IMAGE_METHODS = ("baseline", "lfme")


@dataclass(frozen=True)
class Fold:
    sources: tuple[str, ...]
    targets: tuple[str, ...]


@dataclass(frozen=True)
class Trial:
    """A run to train, and the unseen domains to test it on."""

    recipe: Recipe
    targets: tuple[str, ...]


def folds(
    data: Dataset, leave_one_out: bool, sources: Sequence[str] = (), targets: Sequence[str] = ()
) -> list[Fold]:
    """Named sources train together. Otherwise each domain in turn is the one target, or the one source."""
    for domain in (*sources, *targets):
        require_known("domain", domain, data.domains)
    if both := set(sources) & set(targets):
        raise SettingError(
            f"{', '.join(sorted(both))} cannot be both source and target. "
            "Leave it out of --target: each source's own held-out accuracy is reported anyway."
        )

    def other_than(left_out: Sequence[str], among: Sequence[str] = ()) -> tuple[str, ...]:
        return tuple(domain for domain in dict.fromkeys(among or data.domains) if domain not in left_out)

    if sources or len(data.domains) == 1:
        sources = sources or data.domains
        return [Fold(tuple(sorted(set(sources))), other_than(sources, targets))]
    if leave_one_out:
        return [Fold(other_than([target]), (target,)) for target in other_than((), targets)]
    each_alone = [Fold((source,), other_than([source], targets)) for source in data.domains]
    return [fold for fold in each_alone if fold.targets]


def plan(
    data: Dataset,
    methods: Sequence[str] = (),
    sources: Sequence[str] = (),
    targets: Sequence[str] = (),
    seeds: Sequence[int] = (0,),
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> list[Trial]:
    """Every run of one `midar run`, checked before any trains. Each method takes its own settings."""
    methods = list(dict.fromkeys(methods or (VIDEO_METHODS if data.kind == "video" else IMAGE_METHODS)))
    taken = {
        name: settings_taken(name) + ["teachers"] * bool(method_class(name).default_teachers)
        for name in methods
    }
    settings = settings or {}
    for name in settings:
        require_known("setting", name, dict.fromkeys(name for names in taken.values() for name in names))
    leave_one_out = data.kind != "video" or any(method_class(name).min_sources > 1 for name in methods)
    trials = []
    for seed in dict.fromkeys(seeds):
        for fold in folds(data, leave_one_out, sources, targets):
            for name in methods:
                own = {key: value for key, value in settings.items() if key in taken[name]}
                trials.append(Trial(Recipe.of(name, data, fold.sources, seed, preset, **own), fold.targets))
    return trials
