"""The peer: MMAction2's TSM and frame pipeline in a plain PyTorch loop.

It has no teachers and no LFME, so those are its networks under our loss functions.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np
import torch
import torch.nn.functional as F
from mmaction.datasets import transforms
from mmaction.models import ResNetTSM, TSMHead
from mmaction.utils import register_all_modules
from mmengine.logging import MMLogger
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torch.utils.flop_counter import FlopCounterMode
from torchvision.transforms import v2
from workload import (
    CLIP_LENGTH,
    CLIPS_PER_CLASS,
    FRAMES,
    LEARNING_RATE,
    SOURCES,
    Side,
    Step,
    Workload,
    table_students,
)

from midar_lib import augment, losses, models
from midar_lib.models.backbones import IMAGENET_MEAN, IMAGENET_STD
from midar_lib.sampling import order_positions, segment_positions

CLASSES, WIDTH = 8, 2048
# torchvision's, because MMAction2's ColorJitter fails on NumPy 2.
JITTER = v2.Compose([v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), v2.RandomGrayscale(0.2)])
register_all_modules()
MMLogger.get_current_instance().setLevel("ERROR")


class Peer(nn.Module):
    """ResNet-50 with batch norms that train, as ours in the `paper` preset."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.backbone = ResNetTSM(50, num_segments=FRAMES, partial_bn=False, norm_eval=False)
        self.head = TSMHead(CLASSES, WIDTH, num_segments=FRAMES, dropout_ratio=0.5)
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_STD).view(3, 1, 1))
        for conv in self.backbone.modules():  # as torch starts them; its own start overflows in eval mode
            if isinstance(conv, nn.Conv2d):
                conv.reset_parameters()

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Bytes (B, T, 3, H, W) -> logits and features."""
        maps = self.backbone((clips.flatten(0, 1).float() - self.mean) / self.std)
        return self.head(maps, FRAMES).float(), maps.mean((2, 3)).unflatten(0, (-1, FRAMES)).mean(1).float()


class Frames(Dataset):
    """Decodes JPEG frames and augments them in a worker. An item is (views, T, 3, H, W) bytes and a label."""

    def __init__(self, task: str, work: Workload) -> None:
        self.task, self.work, self.decode = task, work, transforms.RawFrameDecode()
        square = (work.size, work.size)
        self.steps = [transforms.CenterCrop(square)]
        if task != "evaluation":
            crop = transforms.MultiScaleCrop(work.size, scales=(1, 0.875, 0.75, 0.66), num_fixed_crops=13)
            self.steps = [crop, transforms.Resize(square, keep_ratio=False), transforms.Flip(0.5)]

    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        second_half = self.task == "lfme" and index % self.work.batch >= self.work.batch // 2
        label, number = random.randrange(CLASSES), random.randrange(CLIPS_PER_CLASS)
        folder = self.work.folder / "frames" / SOURCES[second_half] / str(label) / str(number)
        length, rng = np.array([CLIP_LENGTH]), np.random.default_rng(index)
        if self.task == "order":
            views = list(order_positions(length, FRAMES, rng)[0])
        else:
            views = [
                segment_positions(length, FRAMES, rng)[0]
                for _ in range(1 + (self.task in ("color", "temporal")))
            ]
        return torch.stack([self.view(str(folder), positions) for positions in views]), label

    def view(self, folder: str, positions: np.ndarray) -> Tensor:
        if self.task == "temporal":
            positions = augment.temporal_jitter(torch.from_numpy(positions)[None])[0].numpy()
        request = {"frame_dir": folder, "filename_tmpl": "img_{:05}.jpg", "modality": "RGB", "label": 0}
        clip = self.decode(request | {"frame_inds": positions + 1})
        for step in self.steps:
            clip = step(clip)
        frames = torch.from_numpy(np.stack(clip["imgs"]).transpose(0, 3, 1, 2).copy())
        return JITTER(frames) if self.task == "color" else frames


def task_loss(
    task: str, device: torch.device, taught_by: int = 3
) -> tuple[list[nn.Module], Callable[[Tensor, Tensor], Tensor]]:
    """What a task trains, then its teachers; and its loss on views (B, V, T, 3, H, W)."""
    network, trained = Peer(), nn.ModuleDict()
    trained["network"] = network
    teachers = [Peer().to(device).requires_grad_(False) for _ in range(taught_by * (task == "student"))]
    for teacher in teachers:
        teacher.eval()
    experts = trained["experts"] = nn.ModuleList(Peer() for _ in range(len(SOURCES) * (task == "lfme")))
    trained["projector"], trained["order"] = models.projector(WIDTH), nn.Linear(3 * WIDTH, 6)
    alpha = trained.alpha = nn.Parameter(torch.ones(taught_by))
    orders = torch.tensor(list(permutations(range(3))), device=device)

    def loss(views: Tensor, labels: Tensor) -> Tensor:
        clips = views.flatten(0, 1)
        logits, features = network(clips)
        if task == "order":
            order = torch.randint_like(labels, 6)
            shuffled = augment.pick_frames(features.unflatten(0, (-1, 3)), orders[order])
            return losses.clip_order(trained["order"](shuffled.flatten(1)), order)
        labels = labels.repeat_interleave(views.shape[1])
        total = F.cross_entropy(logits, labels)
        if task in ("color", "temporal"):
            total = total + losses.supervised_contrastive(trained["projector"](features).float(), labels, 0.3)
        if task == "student":
            with torch.no_grad():
                their_logits, their_features = map(
                    torch.stack, zip(*(t(clips) for t in teachers), strict=True)
                )
            total = total + losses.feature_distillation(features, their_features)
            total = total + losses.output_distillation(
                losses.adaptive_reweighting(their_logits.softmax(2), alpha), logits
            )
        if task == "lfme":
            own = torch.cat([expert(half)[0] for expert, half in zip(experts, clips.chunk(2), strict=True)])
            total = total + 2 * F.cross_entropy(own, labels) + losses.expert_guidance(logits, own.softmax(1))
        return total

    return [trained.to(device).train(task != "evaluation"), *teachers], loss


def training_step(task: str, work: Workload, bf16: bool, stream: Iterator, taught_by: int = 3) -> Step:
    device, dtype = work.device, work.dtype if bf16 else torch.float32
    networks, loss = task_loss(task, device, taught_by)
    for peer in [each for network in networks for each in network.modules() if isinstance(each, Peer)]:
        if work.peer_channels_last and bf16:
            peer.backbone.to(memory_format=torch.channels_last)
        if work.peer_compiled and bf16:
            peer.backbone.compile(dynamic=False)
    optimizer = torch.optim.SGD(networks[0].parameters(), LEARNING_RATE, momentum=0.9, weight_decay=5e-4)

    def step() -> None:
        views, labels = (tensor.to(device, non_blocking=True) for tensor in next(stream))
        with (
            torch.autocast(device.type, dtype, enabled=dtype != torch.float32),
            torch.set_grad_enabled(task != "evaluation"),
        ):
            total = loss(views, labels)
        if task != "evaluation":
            total.backward()
            nn.utils.clip_grad_norm_(networks[0].parameters(), 20)
            optimizer.step()
            optimizer.zero_grad()

    return step


def side(task: str, work: Workload, bf16: bool) -> Side:
    """In fp32 it is as shipped. In bf16 it also gets the options of `work`."""
    torch.backends.cudnn.benchmark = True
    pinned = work.device.type == "cuda"
    stream = iter(
        DataLoader(Frames(task, work), work.batch, num_workers=work.peer_workers, pin_memory=pinned)
    )
    if task == "table":  # its students train in turn, and those with as many teachers take equally long
        students = Counter(len(each.get("teachers", range(3))) for each in table_students())
        steps = {teachers: training_step("student", work, bf16, stream, teachers) for teachers in students}
        return Side([(students[teachers] / students.total(), step) for teachers, step in steps.items()])

    def count_operations() -> dict[str, float]:
        with FlopCounterMode(display=False) as counter:
            training_step(task, replace(work, peer_compiled=False), bf16, stream)()
        return {"flop": counter.get_total_flops() / work.batch}

    return Side([(1, training_step(task, work, bf16, stream))], count_operations if bf16 else dict)


def logit_difference(work: Workload) -> float:
    """With the same weights and clips: the largest difference in logits, over the largest logit."""
    ours, peer = models.TSM(models.Architecture("tsm", "resnet50", CLASSES)), Peer()
    nn.init.normal_(ours.head.weight, std=0.1)
    clips = torch.randint(256, (2, FRAMES, 3, work.size, work.size), dtype=torch.uint8)
    with torch.no_grad():
        for _ in range(5):  # gives the norms statistics of their own
            ours(clips[:1] / 255)
        weights = peer.state_dict()
        names = [
            name for name in weights if name not in ("mean", "std")
        ]  # both list their layers in one order
        peer.load_state_dict(weights | dict(zip(names, ours.state_dict().values(), strict=True)))
        peer.eval()
        found, expected = ours.eval()(clips / 255).logits, peer(clips)[0]
    return float((found - expected).abs().max() / expected.abs().max())
