"""The device, and the number format that it computes fastest in."""

import ctypes
import os
import platform
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import torch
from torch import nn

from midar_lib.errors import SettingError
from midar_lib.models import Network

AnyModule = TypeVar("AnyModule", bound=nn.Module)
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: torch.dtype

    @classmethod
    def choose(cls, precision: str = "auto") -> "Hardware":
        """CUDA where there is one, unless MIDAR_DEVICE says otherwise."""
        name = os.environ.get("MIDAR_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
        available = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
        available += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        if name not in available:
            raise SettingError(
                f"MIDAR_DEVICE is '{name}', but this machine has only: {', '.join(available)}."
            )
        device = torch.device(name)
        _keep_freed_memory()
        return cls(device, PRECISIONS.get(precision) or _fastest_precision(device))

    def place(self, module: AnyModule) -> AnyModule:
        """Move a module here: channels-last, with its backbones in this precision."""
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for network in module.modules():
            if isinstance(network, Network):
                network.precision = self.precision
        return module


@cache
def _keep_freed_memory() -> None:
    """glibc returns each large tensor to the system when it is freed, and every step pays to map it anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_max = -1, -2, -4  # from malloc.h
        for option, value in ((trim_threshold, 2**31 - 1), (top_pad, 2**26), (mmap_max, 0)):
            ctypes.CDLL(None).mallopt(option, value)


def _fastest_precision(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
