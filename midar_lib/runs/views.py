"""Decide `flip` and `jitter`. Mirrored, "left" is "right"; with other colors, "red" is "green".

The classes' names decide where they can. Otherwise a small pilot network trains on the sources and is
asked. No target domain has a part in it.
"""

import json
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from midar_lib import augment, models
from midar_lib.data.dataset import Samples
from midar_lib.methods import Baseline, Batch, Losses, Task
from midar_lib.runs import probe
from midar_lib.storage import digest, home, write_json
from midar_lib.training import batches, fast, loop
from midar_lib.training.device import choose_device
from midar_lib.training.presets import PRESETS
from midar_lib.training.schedule import new_optimizer
from midar_lib.training.settings import Settings

DIRECTION = re.compile(
    r"(left|right)(wards?)?|(counter|anti)?clockwise|c?cw|ltr|rtl|(east|west)(bound|wards?)"
)
COLOR = re.compile(r"red|orange|yellow|green|cyan|blue|purple|violet|magenta|pink|brown|black|white|gr[ae]y")
PILOT_STEPS, PILOT_SAMPLES = 200, 600

Pair = tuple[str, str] | None  # two classes that a view mixes up


def decided(settings: Settings, training: Sequence[Samples], validation: Sequence[Samples]) -> Settings:
    """The settings with a `flip` and a `jitter` in place of None. Says what it decided."""
    data = training[0].dataset
    if data.name == "epic-kitchens" or data.preset == "quick":  # both views are known to keep these labels
        return replace(settings, flip=settings.flip is not False, jitter=settings.jitter is not False)
    pilot = Pilot(training, validation, settings)
    for view, change, by_name in (
        ("flip", "mirroring", named_directions),
        ("jitter", "color jitter", named_colors),
    ):
        if getattr(settings, view) is None:
            named = by_name(data.classes)
            pair, sources = (
                named or pilot.mixed_up(view),
                "+".join(each.table.domain.iloc[0] for each in training),
            )
            settings = replace(settings, **{view: not pair})  # type: ignore[arg-type]
            if pair:
                evidence = "their names say" if named else f"a pilot network on {sources} shows"
                reason = f"{change} mixes up '{pair[0]}' and '{pair[1]}', as {evidence}"
                data.say_once(
                    logging.WARNING, f"{view}=false, because {reason}. Set {view}=true to overrule it."
                )
            else:
                data.say_once(
                    logging.INFO,
                    f"{view}=true: a pilot on {sources} found no classes that {change} mixes up.",
                )
    return settings


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+", name)]


def named_directions(classes: Sequence[str]) -> Pair:
    """Two classes that name different directions. "right whale" alone is no reason."""
    directions = {
        name: [word for word in _words(name) if DIRECTION.fullmatch(word) or word in ("counter", "anti")]
        for name in classes
    }
    named = [name for name in classes if any(map(DIRECTION.fullmatch, directions[name]))]
    return next(((a, b) for a, b in combinations(named, 2) if directions[a] != directions[b]), None)


def named_colors(classes: Sequence[str]) -> Pair:
    """Two classes that differ only in a color: "red car" and "blue car", not "red fox" and "blue whale"."""
    rest = {name: [word for word in _words(name) if not COLOR.fullmatch(word)] for name in classes}
    named = [name for name in classes if rest[name] != _words(name)]
    return next(((a, b) for a, b in combinations(named, 2) if rest[a] == rest[b]), None)


def shuffle_pixels(clips: Tensor) -> Tensor:
    """Mix the pixels of all frames, which leaves a clip's colors and removes its shapes and motion."""
    pixels = clips.movedim(2, -1)
    order = torch.randperm(pixels.shape[1:4].numel(), device=clips.device)
    return pixels.flatten(1, 3)[:, order].view(pixels.shape).movedim(-1, 2)


class _Viewed(Baseline):
    view: Callable[[Tensor], Tensor]

    def losses(self, batch: Batch) -> Losses:
        return super().losses(replace(batch, views=self.view(batch.clips)[None]))


class Pilot:
    """The quick preset's network, on some of the sources' samples. Its findings are stored."""

    def __init__(self, training: Sequence[Samples], validation: Sequence[Samples], of: Settings) -> None:
        self.data, self.training, self.validation = training[0].dataset, _some(training), _some(validation)
        usual = PRESETS["quick"][self.data.kind]
        frames = of.frames if self.data.kind == "video" else 1
        self.settings = replace(
            usual, frames=min(8, frames), flip=False, jitter=False, steps=PILOT_STEPS, epoch_steps=PILOT_STEPS
        )
        self.settings = replace(self.settings, batch_size=usual.batch_size // 2)
        self.recolor = partial(
            augment.color_jitter, **batches.JITTERS[of.augmentation] if frames == 1 else {}
        )

    def mixed_up(self, view: str) -> Pair:
        asked = [
            view,
            self.training.fingerprint,
            self.validation.fingerprint,
            asdict(self.settings),
            self.recolor.keywords,
            Path(__file__).read_text("utf-8"),  # another pilot may find something else
        ]
        path = home() / "runs" / ".pilots" / f"{digest(asked)}.json"
        if not path.exists():
            with probe.seeded(0):
                write_json(path, self._mirrored() if view == "flip" else self._recolored())
        found = json.loads(path.read_bytes())
        return (self.data.classes[found[0]], self.data.classes[found[1]]) if found else None

    def _mirrored(self) -> list[int]:
        """Two classes that the pilot tells apart, and takes for each other in a mirror."""
        both = replace(self.training, rows=np.hstack([self.training.rows, self.validation.rows]))
        told = self._told_apart(self._plain, self.validation)
        mirrored = self._told_apart(self._plain, both, lambda clips: clips.flip(-1), mirror=True)
        return _clearest((told - mirrored).where((told >= 0.75) & (mirrored <= 0.3), 0))

    def _recolored(self) -> list[int]:
        """Two classes that their colors alone tell apart, and that cannot be learned under color jitter."""
        told = self._told_apart(self._plain, self.validation, least=2)

        def lost(network: models.Network) -> Tensor:
            draws = [self._told_apart(network, self.validation, self.recolor) for _ in range(4)]
            drop = told - torch.stack(draws).mean(dim=0)
            return drop.where((told >= 0.95) & (drop >= 0.15), 0)

        if not _clearest(lost(self._plain)):
            return []
        # Jitter also slows the learning of a hard task, so a drop alone does not show that colors matter.
        by_color = self._told_apart(self._trained(shuffle_pixels), self.validation, shuffle_pixels) >= 0.85
        return _clearest(by_color.float()) and _clearest(lost(self._trained(self.recolor)) * by_color)

    @cached_property
    def _plain(self) -> models.Network:
        return self._trained(lambda clips: clips)

    def _trained(self, view: Callable[[Tensor], Tensor]) -> models.Network:
        family, settings = "deeplab" if self.data.kind == "segmentation" else "tsm", self.settings
        torch.manual_seed(0)
        method = _Viewed(
            Task(models.Architecture(family, "small", len(self.data.classes), settings.frames, dropout=0.1))
        )
        method.view = view
        fast.for_training(method, settings, choose_device(), settings.steps, stock=True)
        list(
            loop.fit(
                method, new_optimizer(method, settings), [self.training], [self.validation[:1]], settings
            )
        )
        return method.network

    @torch.no_grad()
    def _told_apart(
        self,
        network: models.Network,
        samples: Samples,
        view: Callable = torch.clone,
        mirror: bool = False,
        least: int = 1,
    ) -> Tensor:
        """(K, K): the accuracy of choosing between two classes alone. NaN where one has too few samples."""
        classes = len(self.data.classes)
        wins, counts = torch.zeros(classes, classes), torch.zeros(classes)
        for clips, labels in batches.testing_batches(samples, self.settings, choose_device()):
            logits = network(view(clips)).logits.cpu()
            labels = (labels.flip(-1) if mirror and labels.ndim > 1 else labels).flatten().cpu()
            logits, labels = logits.movedim(1, -1).flatten(0, -2)[labels >= 0], labels[labels >= 0]
            wins.index_add_(0, labels, (logits.gather(1, labels[:, None]) > logits).float())
            counts += labels.bincount(minlength=classes)
        shares = wins / counts.where(counts >= least, torch.nan)[:, None]
        return (shares + shares.T) / 2


def _some(sources: Sequence[Samples]) -> Samples:
    rows = np.hstack([source.rows for source in sources])
    return Samples(sources[0].dataset, np.random.default_rng(0).permutation(rows)[:PILOT_SAMPLES])


def _clearest(evidence: Tensor) -> list[int]:
    return sorted(divmod(int(evidence.argmax()), len(evidence))) if evidence.max() > 0 else []
