"""A network made ready for inference alone, as teachers and tested models are."""

import copy

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from midar_lib.models.networks import Network


def frozen(network: Network) -> Network:
    """A copy in eval mode, without gradients, with each batch norm folded into the convolution before it."""
    network = copy.deepcopy(network).eval()
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    network.backbone.to(network.precision)  # once, not at every call
    return network.requires_grad_(False)
