"""Time midar_lib against MMAction2's TSM, from files on disk to the optimizer step.

    python benchmarks/peer.py [--csv FILE]

Each side runs in a process of its own, and the sides take turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from turns import fresh_process, in_turns, ratio
from workload import TASKS, Workload, matrix_rate, write_footage

from midar_lib.data import load_dataset
from midar_lib.storage import cores

PEER_FOLDER = Path(__file__).with_name(".peer")
PEER_PACKAGES = (
    "mmaction2==1.0.0 mmcv-lite==2.0.1 mmengine==0.10.7 opencv-python-headless addict yapf termcolor einops"
)
warnings.filterwarnings("ignore", module="mm.*")


def install_peer() -> None:
    """Into a folder of its own and without dependencies, so that the environment stays as it is."""
    sys.path.append(str(PEER_FOLDER))
    if not find_spec("mmaction"):
        print(f"Installing the peer into {PEER_FOLDER}")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(PEER_FOLDER)]
        subprocess.run([*pip, *PEER_PACKAGES.split()], check=True)


def logit_difference(work: Workload) -> float:
    return import_module("peer_side").logit_difference(work)


def at_its_best(work: Workload, options: list[str], rounds: int) -> Workload:
    """The peer keeps each of these options that makes its baseline faster."""
    tries: dict[str, list[dict[str, Any]]] = {
        "workers": [
            {"peer_workers": count}
            for count in sorted({0, max(1, cores() // 2), cores()} - {work.peer_workers})
        ],
        "channels-last": [{"peer_channels_last": True}],
        "compile": [{"peer_compiled": True}],
    }
    for change in (change for option in options for change in tries[option]):
        works = {"without": work, "with": replace(work, **change)}
        sides = {name: ("peer_side", "baseline", each, True) for name, each in works.items()}
        rates, _ = in_turns(sides, work, max(2, rounds // 2))
        is_kept = rates["with"].prod() > rates["without"].prod()
        print(f"The peer with {change}: {ratio(rates['with'], rates['without'])}{', kept' * int(is_kept)}")
        work = works["with"] if is_kept else work
    return work


def compare(work: Workload, tasks: list[str], options: list[str], rounds: int) -> pd.DataFrame:
    with fresh_process() as process:
        difference = process.submit(logit_difference, work).result()
    print(f"From the same weights, the two networks' logits differ by {difference:.1e} of the largest.")
    if not difference < 1e-3:
        sys.exit("The networks do not compute the same function, so there is nothing to compare.")

    work = at_its_best(work, options, rounds)
    peak, rows = matrix_rate(work.device, work.dtype), []
    print(
        f"Here, we and the column peer_bf16 use {work.dtype}. Best matrix product: {peak / 1e12:.2f} TFLOP/s"
    )
    for task in tasks:
        sides = {
            "ours": ("our_side", task, work),
            "peer_fp32": ("peer_side", task, work, False),
            "peer_bf16": ("peer_side", task, work, True),
        }
        rates, notes = in_turns(sides, work, rounds)
        notes = notes.reindex(["memory", "flop", "waiting"])
        row: dict[str, Any] = {"task": task} | (1 / (1 / rates).mean()).to_dict()
        row |= {f"x {name[5:]}": ratio(rates.ours, rates[name]) for name in ("peer_fp32", "peer_bf16")}
        row |= {f"GiB {name.removeprefix('peer_')}": notes[name].memory for name in sides}
        rows.append(row | {"% of matrix rate": 100 * row["ours"] * notes.peer_bf16.flop / peak})
        if task == "baseline":
            print(f"Reading and augmenting take {notes.ours.waiting:.1%} of our baseline step.")
        print(f"{task}, clips/s:", ", ".join(f"{name} {row[name]:.2f}" for name in sides), flush=True)
    return pd.DataFrame(rows)


def main() -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--csv", type=Path, help="write task, ours, peer_fp32 and peer_bf16, in clips per second"
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--size", type=int, default=224 if on_gpu else 112)
    # The peer in fp32 needs about a GB for each clip.
    fitting = min(32, torch.cuda.get_device_properties().total_memory // 2**30 // 4 * 2) if on_gpu else 4
    parser.add_argument("--batch", type=int, default=fitting, help="an even number of clips")
    parser.add_argument("--steps", type=int, default=10 if on_gpu else 1, help="in each timed stretch")
    parser.add_argument("--rounds", type=int, default=5 if on_gpu else 12, help="stretches of each side")
    parser.add_argument("--recompute", action="store_true", help="our side with recompute=true")
    options = ["workers", "channels-last", "compile"]
    parser.add_argument("--tune", nargs="*", choices=options, default=options, help="what to try on the peer")
    given = parser.parse_args()

    install_peer()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MIDAR_HOME"] = folder
        work = Workload(
            Path(folder),
            given.size,
            given.batch,
            10 if on_gpu else 2,
            given.steps,
            given.recompute,
            cores() * on_gpu,
        )
        write_footage(work)
        load_dataset(work.folder / "videos")
        device = torch.cuda.get_device_name() if on_gpu else "CPU"
        print(
            f"ResNet-50, 8 frames, {work.size} px, batch {work.batch}; "
            f"{device}, {cores()} cores, torch {torch.__version__}"
        )
        table = compare(work, given.tasks, given.tune, given.rounds)
    print("\nClips per second, their ratios with 95% intervals, and peak memory:")
    print(table.to_string(index=False, float_format="%.2f"))
    if given.csv:
        table[["task", "ours", "peer_fp32", "peer_bf16"]].to_csv(given.csv, index=False, float_format="%.3f")


if __name__ == "__main__":
    main()
