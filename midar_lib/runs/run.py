"""A finished run: its settings, history, networks and test results."""

import copy
import json
import logging
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from midar_lib import models
from midar_lib.data import leaks
from midar_lib.data.dataset import Dataset, Samples
from midar_lib.errors import DataError, RunError
from midar_lib.methods import METHODS, Method, Task
from midar_lib.runs import fingerprint, folder, frozen, probe, testing
from midar_lib.runs.naming import MethodLike, loaded_classes, method_class
from midar_lib.storage import digest, find_run, write_json
from midar_lib.training import fast
from midar_lib.training.batches import testing_batches
from midar_lib.training.device import choose_device
from midar_lib.training.evaluation import Evaluation, evaluate, validate
from midar_lib.training.settings import Settings, options_of

log = logging.getLogger("midar")


def plain(value: Any) -> Any:
    """A setting as run.json holds it."""
    return value if isinstance(value, str | int | float | None) else repr(value).partition(" at 0x")[0]


def _upgraded(method: str, options: dict[str, Any]) -> dict[str, Any]:
    """A stored method's settings, as today's class takes them. Two have changed since version 0.1.0."""
    if method == "lfme-plus":
        return {name: value for name, value in options.items() if name != "head_start"}
    return {"contrastive": False} | options if method == "midar-control" else options


class Run:
    """A finished training, from `train` or from its folder. For your own code, `method` is its class."""

    def __init__(
        self, path: str | Path, method: MethodLike | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        self.path = find_run(path)
        self._folder = folder.RunFolder(self.path)
        self.record = self._folder.record()
        self.name: str = self.record["method"]
        self.kind: str = self.record["kind"]
        self.classes: tuple[str, ...] = tuple(self.record["classes"])
        self.sources: tuple[str, ...] = tuple(self.record["sources"])
        self.seed: int = self.record["seed"]
        self.fingerprint: str = self.record["fingerprint"]
        self.chosen_epoch: int = self.record["chosen_epoch"]
        self.run_name: str | None = self.record.get("run_name")
        self.settings = Settings(**self.record["settings"])
        self.architecture = models.Architecture(**self.record["architecture"])
        self._given, self._options = method and method_class(method), options
        # The first release did not record whether a method of the user's had changed its network.
        self._is_unsure = "probe" not in self.record and self.name not in METHODS
        self.has_own_network: bool = self.record.get(
            "own_network", self._is_unsure and bool(self._candidates())
        )

    def __repr__(self) -> str:
        return f"Run({self.name} on {'+'.join(self.sources)}, seed {self.seed})"

    @property
    def history(self) -> pd.DataFrame:
        """One row an epoch: `loss`, `loss <term>`, the method's notes, and the `validation` score."""
        return pd.read_csv(self.path / folder.HISTORY)

    @property
    def validation(self) -> float:
        """The sources' validation score at the chosen epoch."""
        return float(self.history.validation[self.chosen_epoch - 1])

    @property
    def is_still_learning(self) -> bool:
        """Whether the last third of training still lowered the cross-entropy by a tenth, and by 0.05."""
        loss = self.history.get("loss cross-entropy", self.history.loss).dropna()
        before, last = loss.iloc[(2 * len(loss) - 1) // 3], loss.iloc[-1]
        return bool(before - last > max(0.05, 0.1 * before))

    @property
    def changes(self) -> dict[str, Any]:
        """The settings that differ from its preset. The first release did not record them."""
        return self.record.get(
            "changes", {"settings": digest([self.record["settings"], self.record["options"]])}
        )

    @cached_property
    def seen(self) -> dict[str, list[str]]:
        """The keys of the samples that it, or a teacher of it, used: under "train" and "val"."""
        return json.loads((self.path / folder.SEEN).read_bytes())

    @cached_property
    def traces(self) -> dict[str, leaks.Traces]:
        """Descriptions of the `seen` samples, which identify their copies. Version 0.1.0 kept only keys."""
        if folder.TRACES not in self.record["files"]:
            return {part: {"key": keys} for part, keys in self.seen.items()}
        return json.loads((self.path / folder.TRACES).read_bytes())

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """The whole method's state at the chosen epoch."""
        return self._folder.load_tensors(folder.WEIGHTS)[0]

    def network(self, epoch: int | None = None, part: str = "network") -> models.Network:
        """The network that trained, on the CPU in eval mode; or another `part`, such as "experts.0"."""
        network = self.trained_part(epoch, part)
        return frozen.with_trunk(network, self.path) if self.settings.frozen else network

    def trained_part(self, epoch: int | None = None, part: str = "network") -> models.Network:
        """Like `network`, but without the frozen trunk, if it has one."""
        if epoch is not None and not (self.settings.snapshots and 1 <= epoch <= len(self.history)):
            raise RunError(f"{self} has no snapshot of epoch {epoch}. Runs keep them with snapshots=True.")
        weights = self.weights if epoch is None else self._folder.load_tensors(folder.snapshot_name(epoch))[0]
        network: Any = copy.deepcopy(
            self._stock if self._is_stock(part) else self._method.get_submodule(part)
        )
        network.load_state_dict(folder.part_of(weights, part))
        return network

    def tested_network(self, epoch: int | None = None, part: str = "network") -> models.Network:
        """Like `network`, but on the device and with speed-ups. It gives every score and prediction."""
        return fast.for_testing(self.network(epoch, part), choose_device(), self._is_stock(part))

    def _tester(
        self, samples: Samples, epoch: int | None = None, part: str = "network"
    ) -> tuple[models.Network, Samples]:
        """A network and the samples as it takes them: a frozen trunk's features are stored."""
        if not self.settings.frozen:
            return self.tested_network(epoch, part), samples
        head = self.trained_part(epoch, part).to(choose_device())
        return head, frozen.featured([samples], self.path, self.architecture, self.settings)[0]

    def method(self, method: MethodLike | None = None) -> Method:
        """The method with all its heads, on the CPU in eval mode."""
        return Run(self.path, method)._method if method else copy.deepcopy(self._method)

    def _is_stock(self, part: str) -> bool:
        return not self.has_own_network and (part == "network" or self.name in METHODS)

    def _candidates(self) -> list[type[Method]]:
        """Classes that the caller has loaded. No code is ever taken from the run's folder."""
        return [self._given] if self._given else loaded_classes(self.name)

    def _answers_as_stored(self, network: models.Network) -> bool:
        stored = self.record.get("probe")
        return stored is None or probe.agree(probe.answer(network, self.settings), stored)

    @cached_property
    def _stock(self) -> models.Network:
        network = stock_network(self.architecture)
        network.load_state_dict(folder.part_of(self.weights))
        if not self._answers_as_stored(network):
            raise RunError(
                f"The library's network no longer computes what {self.path} trained. "
                "Undo the change to midar_lib.models, or train again."
            )
        if self._is_unsure:
            log.warning("If %s changed its network, give its class with --method FILE.py:Class.", self.name)
        return network

    @cached_property
    def _method(self) -> Method:
        reason = "which is not loaded"
        for cls in self._candidates():
            try:
                if self._answers_as_stored((built := self._build(cls)).network):
                    return built
                reason = "which now builds a network that gives other outputs"
            except (TypeError, RuntimeError) as error:
                reason = f"which no longer takes the stored settings and weights ({error})"
        raise RunError(
            f"{self.path} needs the class {self.name}, {reason}. Give the class as it was in training: "
            f"Run(path, {self.name}) in Python, or --method FILE.py:{self.name} on the command line."
        )

    def _build(self, cls: type[Method]) -> Method:
        stand_ins = dict.fromkeys(self.record["teachers"], stock_network(self.architecture))
        steps, ratio = self.record["steps"], self.settings.pretext_ratio
        task = Task(self.architecture, self.sources, steps, ratio, None, stand_ins, self.classes)
        usual = {name: plain(value) for name, value in options_of(cls).items()}
        stored = {
            name: value
            for name, value in _upgraded(self.name, self.record["options"]).items()
            if (name, value) not in usual.items()
        }
        with probe.seeded(self.seed):
            built = cls(task, **(self._options or stored))
        built.load_state_dict(self.weights)
        built.task = replace(task, teachers={})
        return built.eval()

    @torch.no_grad()
    def outputs(
        self,
        samples: Samples,
        transform: Callable[[Tensor], Tensor] | None = None,
        epoch: int | None = None,
        part: str = "network",
    ) -> models.Output:
        """Logits and features on the CPU, for the samples' test views or for `transform` of them."""
        network, samples = (
            (self.tested_network(epoch, part), samples) if transform else self._tester(samples, epoch, part)
        )
        outputs = []
        for clips, _ in testing_batches(samples, self.settings, choose_device(), fast.read_ahead):
            outputs.append([values.cpu() for values in network(transform(clips) if transform else clips)])
        return models.Output(*map(torch.cat, zip(*outputs, strict=True)))

    def aligned(self, data: Dataset) -> Dataset:
        """The data with this run's class numbers. Later data may lack some of its classes."""
        if (data.kind, data.classes) == (self.kind, self.classes):
            return data
        if (
            data.kind != self.kind
            or self.kind == "segmentation"
            or not set(data.classes) <= set(self.classes)
        ):
            raise DataError(
                f"{self} knows the {self.kind} classes {', '.join(self.classes)}, but {data.name} has the "
                f"{data.kind} classes {', '.join(data.classes)}. Use `midar predict`, or train on this data."
            )
        numbers = np.array([self.classes.index(name) for name in data.classes])
        return replace(data, classes=self.classes, table=data.table.assign(label=numbers[data.table.label]))

    def test_samples(self, data: Dataset, domain: str) -> Samples:
        """What this run is tested on in a domain: the samples whose content it has not seen.

        Where a source has none, they are those that chose the checkpoint. Never one that it trained on.
        """
        return self._test_set(data, domain).samples

    def _test_set(self, data: Dataset, domain: str) -> testing.TestSet:
        data, files = self.aligned(data), self.record["files"]
        as_domainbed = self.seed if self.settings.test_on == "train" else None
        key = (files.get(folder.TRACES, files[folder.SEEN]), domain, domain in self.sources, as_domainbed)
        if key not in data.memo:
            data.memo[key] = testing.test_set(data, domain, domain in self.sources, self.traces, as_domainbed)
        return data.memo[key]

    def evaluate(self, data: Dataset, domain: str, epoch: int | None = None) -> Evaluation:
        """Test on a domain. The result is stored with the run, and found there the next time."""
        samples, split, left_out = self._test_set(data, domain)
        try:
            code = fingerprint.of_code(evaluate, fast.for_testing, models.build)
        except fingerprint.OwnCode:
            code = uuid.uuid4().hex
        name = f"evaluations/{digest([samples.fingerprint, epoch, code])}.json"
        if (self.path / name).exists():
            with self._folder.reading(name) as path:
                stored = json.loads(path.read_bytes())
                return Evaluation(np.array(stored["confusion"]), split, np.array(stored["answers"]), left_out)
        if self._is_unsure:
            self._require_validation_score(data)
        result = evaluate(*self._tester(samples, epoch), self.settings, fast.read_ahead)
        with suppress(OSError):  # someone else's read-only run can still be tested
            found = {"confusion": result.confusion.tolist(), "answers": result.answers.tolist()}
            write_json(self.path / name, {"domain": domain, "epoch": epoch} | found)
        return replace(result, split=split, left_out=left_out)

    def _require_validation_score(self, data: Dataset) -> None:
        """In place of the probe: the network must repeat the score that chose its checkpoint."""
        used = data.table[data.table.key.isin(self.seen["val"])]
        sources = [Samples(data, used.index[used.domain == source].to_numpy()) for source in self.sources]
        if all(sources) and set(used.key) == set(self.seen["val"]):
            found, stored = (
                validate(self.tested_network(), sources, self.settings),
                self.history.validation.max(),
            )
            if abs(found - stored) > 3 + 100 / len(used):  # it was validated in 16 bits
                raise RunError(
                    f"{self.path} scored {stored:.1f} in training, and this network scores {found:.1f}. "
                    f"It needs the class {self.name} as it was then: Run(path, {self.name})."
                )


def stock_network(architecture: models.Architecture) -> models.Network:
    with probe.seeded(0):
        return models.build(architecture).eval()
