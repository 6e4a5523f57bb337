"""Try everything on this machine's GPU, and write one file that you can send to us.

    python benchmarks/gpu.py [--out FILE]

It runs the CUDA tests, the toy kitchens' main job, the comparison with MMAction2 and the memory table.
A part that fails or runs out of time stops no other. --tiny takes a small piece of each, on any device.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import psutil
import torch

from midar_lib.storage import cores
from midar_lib.training.device import choose_device

CHECKOUT = Path(__file__).resolve().parents[1]
# Each part: Python's arguments, those that --tiny adds, and its seconds. Together, under ten minutes.
PARTS = {
    "CUDA tests": ("-m pytest -q --tb=short -m cuda tests/cuda", "-k lfme-video", 170),
    "Toy kitchens": ("-m midar_lib run --source D1", "--method baseline --set steps=2", 80),
    "Against MMAction2": (
        "benchmarks/peer.py --tasks baseline student --steps 5 --tune",
        "--tasks baseline --size 32 --batch 2 --steps 1 --rounds 2",
        270,
    ),
    "Memory": ("benchmarks/memory.py", "--tasks baseline --clips 2", 60),
}


def machine() -> str:
    device = choose_device()
    facts = [
        platform.platform(),
        f"{cores()} cores",
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        f"device {device}",
    ]
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        facts += [card.name, f"{card.total_memory / 2**30:.0f} GiB", f"CUDA {torch.version.cuda}"]
    facts += [
        f"Python {platform.python_version()}",
        *(f"{name} {version(name)}" for name in ("midar", "torch")),
    ]
    return ", ".join(facts)


def attempt(arguments: list[str], limit: float, home: str) -> tuple[str, str]:
    """How a part ended, and what it printed, without this machine's paths."""
    environment = os.environ | {
        "MIDAR_HOME": home,
        "MIDAR_DEVICE": str(choose_device()),
        "PYTHONUNBUFFERED": "1",
    }
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = psutil.Popen(
            [sys.executable, *arguments], cwd=CHECKOUT, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
        try:
            ending = "failed" if process.wait(limit) else "passed"
        except psutil.TimeoutExpired:
            ending = "ran out of time"
            for each in [*process.children(recursive=True), process]:
                each.kill()
        log.seek(0)
        printed = log.read()
    for path, name in ((home, "HOME"), (sys.prefix, "PYTHON"), (CHECKOUT, "."), (Path.home(), "~")):
        printed = printed.replace(str(path), name)
    return ending, printed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path(f"gpu-report-{time.strftime('%Y-%m-%d-%H%M%S')}.md"))
    parser.add_argument("--tiny", action="store_true", help="the default where there is no GPU")
    parser.add_argument("--patience", type=float, default=1, help="multiplies each part's time limit")
    given = parser.parse_args()
    if given.out.exists():
        parser.error(f"{given.out} exists. Give another --out.")
    is_tiny, endings = given.tiny or choose_device().type == "cpu", []
    with tempfile.TemporaryDirectory() as home, given.out.open("x", encoding="utf-8") as report:
        print(
            f"# MIDAR on this machine{', at a tiny size' * is_tiny}\n\n{machine()}", file=report, flush=True
        )
        for name, (usual, tiny, seconds) in PARTS.items():
            arguments, started = f"{usual} {tiny * is_tiny}".split(), time.perf_counter()
            ending, printed = attempt(arguments, seconds * given.patience, home)
            endings.append(ending)
            print(heading := f"{name}: {ending}, {time.perf_counter() - started:.0f} s", flush=True)
            print(
                f"\n## {heading}\n\n```\npython {' '.join(arguments)}\n\n{printed}```",
                file=report,
                flush=True,
            )
            print(printed * (ending != "passed"), end="")
    print(f"Wrote {given.out}")
    sys.exit(set(endings) != {"passed"})


if __name__ == "__main__":
    main()
