"""The residual block, under torchvision's parameter names."""

from torch import Tensor, nn


def conv_norm(x: Tensor, conv: nn.Conv2d, norm: nn.Module) -> Tensor:
    """norm(conv(x)). With fixed statistics a norm only scales and offsets, which the convolution can do.

    That spares a pass over the activations each way, and keeping them for the backward pass. It costs a
    pass over the weights, so it is done where they are the fewer.
    """
    if norm.training or not isinstance(norm, nn.BatchNorm2d) or x.numel() < conv.weight.numel():
        return norm(conv(x))
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return conv._conv_forward(x, conv.weight * scale.view(-1, 1, 1, 1), norm.bias - norm.running_mean * scale)


class Block(nn.Module):
    """Takes over the layers of torchvision's BasicBlock or Bottleneck."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.depth = 3 if hasattr(block, "conv3") else 2
        for name, layer in block.named_children():
            if name != "relu":
                self.add_module(name, layer)

    def pairs(self) -> list[tuple[nn.Conv2d, nn.Module]]:
        return [(getattr(self, f"conv{n}"), getattr(self, f"bn{n}")) for n in range(1, self.depth + 1)]

    def forward(self, x: Tensor) -> Tensor:
        projection = getattr(self, "downsample", None)
        skip = x if projection is None else conv_norm(x, *projection)
        *inner, last = self.pairs()
        for conv, norm in inner:
            x = conv_norm(x, conv, norm).relu_()
        return conv_norm(x, *last).add_(skip).relu_()
