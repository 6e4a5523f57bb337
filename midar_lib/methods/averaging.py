"""Predict with an average of the weights along training. It is one network, so testing costs the same."""

import copy

import torch
from torch import Tensor

from midar_lib.methods.base import Method, Task
from midar_lib.models import Output


def newest_share(step: Tensor) -> Tensor:
    """How far the average moves towards the weights of step 1, 2, ...

    Step s then counts in proportion to s (s + 1) (s + 2): the start fades, however long the run.
    """
    return 4 / (step + 3)


class Averaged(Method):
    """`learner` trains, through `learn`. `network`, which is validated and tested, is its average."""

    steps_learned: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.learner, self.average = self.network, True
        self.network = copy.deepcopy(self.learner).requires_grad_(False)
        self.register_buffer("steps_learned", torch.zeros(()))

    def learn(self, clips: Tensor) -> Output:
        """The learner's forward pass, once in each step that trains it."""
        self.steps_learned += 1
        return self.learner(clips)

    @torch.no_grad()
    def after_step(self) -> None:
        share = newest_share(self.steps_learned) if self.average else 1.0
        pairs = zip(self.network.state_dict().values(), self.learner.state_dict().values(), strict=True)
        for average, newest in pairs:
            if average.is_floating_point():  # the norms' statistics too, but not their counters
                average.lerp_(newest, share)
