"""The one training loop. It knows no method, and sees no domain but the sources."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from midar_lib.data.dataset import Samples
from midar_lib.errors import TrainingError
from midar_lib.methods.base import Batch, Method
from midar_lib.training.batches import training_batches
from midar_lib.training.evaluation import evaluate
from midar_lib.training.hardware import Hardware
from midar_lib.training.schedule import Epoch, Length, new_optimizer, set_rate
from midar_lib.training.settings import Settings

CHECK_EVERY = 25  # steps between looks at the loss, since each look makes the host wait for a GPU


@dataclass
class State:
    """All that a run needs to go on after an epoch. Random numbers need none: each epoch seeds its own."""

    history: list[dict[str, Any]] = field(default_factory=list)  # one row for each finished epoch
    weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[int, dict[str, Tensor]] = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    best_epoch: int = 0
    best_score: float = -1.0


def fit(
    method: Method,
    training: Sequence[Samples],
    validation: Sequence[Samples],
    settings: Settings,
    seed: int,
    hardware: Hardware,
    state: State,
    on_step: Callable[[], object],
) -> Iterator[State]:
    """Train from `state` on, and yield it after each epoch."""
    length = Length.of(settings, [len(source) for source in training])
    optimizer = new_optimizer(hardware.place(method), settings)
    scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == torch.float16)
    if state.history:
        method.load_state_dict(state.weights)
        _load_optimizer(optimizer, state.optimizer)
        if state.scaler:
            scaler.load_state_dict(state.scaler)

    for epoch in length.epochs(method.stages())[len(state.history) :]:
        number = len(state.history) + 1
        rng = np.random.default_rng([seed, number])
        torch.manual_seed(rng.integers(2**32))
        if epoch.opens_stage:
            optimizer = new_optimizer(method, settings)

        method.train()
        logged: dict[str, list[Tensor]] = defaultdict(list)
        batches = training_batches(
            training, settings, epoch.stage, len(epoch.steps), length.batch_size, rng, hardware.device
        )
        for step, batch in zip(epoch.steps, batches, strict=True):
            set_rate(optimizer, settings, step / epoch.schedule_length)
            for name, value in train_step(method, batch, optimizer, scaler, settings.clip_norm).items():
                logged[name].append(value.detach())
            if step % CHECK_EVERY == 0 or step == epoch.steps[-1]:
                _require_finite(logged["loss"][-CHECK_EVERY:], number, settings)
            on_step()
        _require_finite([weight.sum() for weight in method.parameters()], number, settings)

        score = _validate(method, validation, settings) if epoch.stage.scored else math.nan
        state.history.append(_history_row(state, epoch, logged) | {"validation": score})
        state.weights, state.optimizer = method.state_dict(), optimizer.state_dict()["state"]
        state.scaler = scaler.state_dict()
        if score >= state.best_score:  # a tie goes to the longer training
            state.best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in state.weights.items()}
            state.best_epoch, state.best_score = number, score
        yield state


def train_step(
    method: Method,
    batch: Batch,
    optimizer: torch.optim.Optimizer,
    scaler: torch.amp.GradScaler,
    clip_norm: float,
) -> dict[str, Tensor]:
    """One update. Returns the total loss, its terms and the method's notes, still on the device."""
    method.notes = {}
    terms = method.losses(batch)
    loss = torch.stack(list(terms.values())).sum()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    for module in method.clipped_together() if clip_norm else ():
        torch.nn.utils.clip_grad_norm_(module.parameters(), clip_norm, foreach=True)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    method.after_step()
    return {"loss": loss} | {f"loss {name}": term for name, term in terms.items()} | method.notes


def _validate(method: Method, validation: Sequence[Samples], settings: Settings) -> float:
    """The unweighted mean over the sources: accuracy, or mIoU for masks."""
    scores = [evaluate(method.network, samples, settings) for samples in validation]
    on_pixels = validation[0].dataset.kind == "segmentation"
    return sum(score.miou if on_pixels else score.accuracy for score in scores) / len(scores)


def _history_row(state: State, epoch: Epoch, logged: dict[str, list[Tensor]]) -> dict[str, Any]:
    steps = (state.history[-1]["step"] if state.history else 0) + len(epoch.steps)
    means = {name: torch.stack(values).float().mean().item() for name, values in logged.items()}
    return {"epoch": len(state.history) + 1, "step": steps, "stage": epoch.stage.name} | means


def _load_optimizer(optimizer: torch.optim.Optimizer, saved: dict[int, dict[str, Tensor]]) -> None:
    optimizer.load_state_dict(optimizer.state_dict() | {"state": saved})
    for parameter, moments in optimizer.state.items():  # fused steps need each laid out as its parameter is
        for name, moment in moments.items():
            if moment.shape == parameter.shape:
                moments[name] = torch.empty_like(parameter).copy_(moment)


def _require_finite(values: list[Tensor], epoch: int, settings: Settings) -> None:
    if not torch.stack(values).isfinite().all():
        raise TrainingError(
            f"The loss is not finite in epoch {epoch}. Try a lower learning rate, such as --set "
            f"lr={settings.lr / 10:g}, or --set precision=fp32. In your own loss, look for log(0) or 0/0."
        )
