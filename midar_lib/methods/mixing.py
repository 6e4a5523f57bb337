"""Rivals that blend samples: Mixup (Zhang et al., 2017) their pixels, MixStyle (Zhou et al., 2021) styles."""

import torch
import torch.nn.functional as F
from torch import Tensor

from midar_lib import augment, losses
from midar_lib.methods.base import Batch, Losses, Method
from midar_lib.models import backbones


def draw_blends(like: Tensor, concentration: float) -> tuple[Tensor, Tensor]:
    """For each clip of a batch, a partner and its own share of the blend, from a Beta: (B,) and (B,)."""
    both = torch.full((len(like),), concentration, device=like.device)
    shares = torch.distributions.Beta(both, both, validate_args=False).sample()
    return torch.randperm(len(like), device=like.device), shares


def blend(values: Tensor, partners: Tensor, shares: Tensor) -> Tensor:
    """share * own + (1 - share) * partner's, for values (B, ...)."""
    return torch.lerp(values[partners], values, shares.view(-1, *[1] * (values.ndim - 1)))


def mix_styles(maps: Tensor, partners: Tensor, shares: Tensor) -> Tensor:
    """Give each channel of maps (B, T, C, H, W) a blend of two clips' means and deviations."""
    values = maps.detach().float()
    mean = values.mean(dim=(1, 3, 4), keepdim=True)
    deviation = ((values - mean).square().mean(dim=(1, 3, 4), keepdim=True) + 1e-6).sqrt()
    scale = blend(deviation, partners, shares) / deviation
    return torch.addcmul(blend(mean, partners, shares) - mean * scale, maps, scale).to(maps.dtype)


class Mixup(Method):
    """Trains on blends of two clips, and on the same blend of their labels."""

    paper_lr = 0.01

    def losses(self, batch: Batch) -> Losses:
        partners, shares = draw_blends(batch.clips, 0.2)
        logits = self.network(blend(batch.clips, partners, shares)).logits
        one_hot = F.one_hot(batch.labels, logits.shape[1]).to(logits.dtype)
        return {"cross-entropy": F.cross_entropy(logits, blend(one_hot, partners, shares))}


class MixStyle(Method):
    """After stages 1 and 2, half of the clips take on some of another's style. Testing mixes nothing."""

    paper_lr = 0.001

    def restyle(self, maps: Tensor) -> Tensor:
        partners, shares = draw_blends(maps, 0.1)
        return mix_styles(maps, partners, shares.where(augment.uniform(maps) < 0.5, 1.0))

    def restyled_logits(self, clips: Tensor) -> Tensor:
        """The network's forward pass, layer by layer."""
        network, clips_by_frames = self.network, clips.shape[:2]
        early = backbones.stages(network.backbone)[:2]
        maps = ((clips.flatten(0, 1) - network.mean) / network.std).contiguous(
            memory_format=torch.channels_last
        )
        with network.reduced_precision():
            for layer in network.backbone:
                maps = layer(maps)
                if layer in early:
                    maps = self.restyle(maps.unflatten(0, clips_by_frames)).flatten(0, 1)
        features = maps.mean(dim=(2, 3), dtype=clips.dtype).unflatten(0, clips_by_frames)
        return network.get_submodule("head")(network.get_submodule("dropout")(features)).mean(dim=1)

    def losses(self, batch: Batch) -> Losses:
        return {"cross-entropy": losses.cross_entropy(self.restyled_logits(batch.clips), batch.labels)}
