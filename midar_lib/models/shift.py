"""The temporal shift (Lin, Gan and Han, 2019): it lets a 2D convolution see neighbouring frames."""

from typing import Any

import torch
from torch import Tensor, nn


def temporal_shift(x: Tensor, frames: int, backwards: bool = False) -> Tensor:
    """Take an eighth of the channels from the next frame, and an eighth from the previous one.

    x is (clips * frames, C, H, W). The ends of a clip get zeros. Images (one frame) are not shifted.
    """
    if frames == 1:
        return x
    n = x.shape[1] // 8
    from_next, from_previous = slice(0, n), slice(n, 2 * n)
    if backwards:
        from_next, from_previous = from_previous, from_next
    shifted = x.clone()
    old, new = x.unflatten(0, (-1, frames)), shifted.unflatten(0, (-1, frames))  # (clips, frames, C, H, W)
    new[:, :-1, from_next] = old[:, 1:, from_next]
    new[:, -1, from_next] = 0
    new[:, 1:, from_previous] = old[:, :-1, from_previous]
    new[:, 0, from_previous] = 0
    return shifted


class _Shift(torch.autograd.Function):
    """A shift's gradient is the opposite shift: one copy, where autograd would make one per slice."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, frames: int) -> Tensor:
        ctx.frames = frames
        return temporal_shift(x, frames)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return temporal_shift(gradient, ctx.frames, backwards=True), None


class ShiftedConv(nn.Conv2d):
    """A residual block's first convolution, on shifted input. The skip path stays unshifted."""

    def __init__(self, conv: nn.Conv2d, frames: int) -> None:
        shape: dict[str, Any] = {name: getattr(conv, name) for name in ("kernel_size", "stride", "padding")}
        super().__init__(conv.in_channels, conv.out_channels, bias=False, device="meta", **shape)
        self.weight = conv.weight
        self.frames = frames

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return super()._conv_forward(_Shift.apply(input, self.frames), weight, bias)
