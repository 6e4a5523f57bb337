"""The device, and the number format that it computes fastest in."""

import ctypes
import os
import platform
import shutil
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from midar_lib.errors import SettingError
from midar_lib.models import Network, frozen
from midar_lib.training.settings import Settings

AnyModule = TypeVar("AnyModule", bound=nn.Module)
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
COMPILE_FROM = 5000  # steps; a shorter run is unlikely to repay the compiling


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
        for network in _networks([module]):
            network.precision = self.precision
        return module

    def freeze(self, network: Network) -> Network:
        """A network as a teacher, or for testing."""
        return frozen(self.place(network))

    def tune(self, modules: Iterable[nn.Module], settings: Settings, steps: int) -> None:
        """Switch on what makes a training faster or smaller without changing what it computes."""
        compiled = (
            self._repays_compiling(steps) if settings.compile == "auto" else settings.compile == "always"
        )
        if compiled:
            torch.compiler.reset()  # earlier runs would use up the limit on recompilations
        if self.device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        for network in _networks(modules):
            network.recompute = settings.recompute
            if compiled:
                network.backbone.compile(dynamic=False)

    def _repays_compiling(self, steps: int) -> bool:
        """Never on a CPU, where the compiled kernels measure slower than torch's own."""
        if self.device.type != "cuda" or steps < COMPILE_FROM:
            return False
        has_compiler = find_spec("triton") and (shutil.which("gcc") or shutil.which("clang"))
        has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
        return bool(has_compiler and has_headers) and torch.cuda.get_device_capability(self.device) >= (8, 0)


def _networks(modules: Iterable[nn.Module]) -> list[Network]:
    return [part for module in modules for part in module.modules() if isinstance(part, Network)]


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
