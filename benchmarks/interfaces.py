"""Time the work around training, in commands, Python and a notebook, with start-up included.

    python benchmarks/interfaces.py [DATA...]

Besides each DATA, it takes a stand-in for a hundredth of EPIC-KITCHENS: tars of 456x256 JPEG frames.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import pandas as pd
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image
from workload import grainy_clip

from midar_lib.course.runner import ENCRYPTED
from midar_lib.data.files.listing import kind_of

VIDEOS = {"D1": "P08", "D2": "P01", "D3": "P22"}
ACTIONS_PER_VIDEO, ACTION_FRAMES = 17, 100  # six videos make 102 actions, of EPIC's median length
MIDAR = ("-m", "midar_lib")


def seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def write_epic_stand_in(root: Path) -> Path:
    starts = range(0, ACTIONS_PER_VIDEO * ACTION_FRAMES, ACTION_FRAMES)
    for number, (domain, split) in enumerate(
        (domain, split) for domain in VIDEOS for split in ("train", "test")
    ):
        video, jpegs = f"{VIDEOS[domain]}_0{number + 1}", []
        for frame in grainy_clip("wash", domain, number, 256):
            Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=90)
            jpegs.append(file.getvalue())
        (folder := root / VIDEOS[domain] / "rgb_frames").mkdir(parents=True, exist_ok=True)
        with tarfile.open(folder / f"{video}.tar", "w") as tar:
            for index in range(starts.stop):
                content = jpegs[index % len(jpegs)] + str(index).encode()  # no two actions are the same bytes
                member = tarfile.TarInfo(f"frame_{index + 1:010}.jpg")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        actions = [
            {"uid": number * starts.stop + start, "video_id": video, "verb_class": action % 8}
            | {"start_frame": start + 1, "stop_frame": start + ACTION_FRAMES}
            | {
                "start_timestamp": f"{start / 60:.2f}",
                "stop_timestamp": f"{(start + ACTION_FRAMES) / 60:.2f}",
            }
            for action, start in enumerate(starts)
        ]
        pd.DataFrame(actions).to_pickle(root / f"{domain}_{split}.pkl", protocol=4)
    return root


def notebook_seconds(code: str) -> float:
    started = time.perf_counter()
    NotebookClient(new_notebook(cells=[new_code_cell(code)]), config=ENCRYPTED).execute()
    return time.perf_counter() - started


def time_commands(data: Path, home: Path) -> dict[str, float]:
    os.environ["MIDAR_HOME"] = str(home)
    row = {"prepare": seconds(*MIDAR, "prepare", data), "prepare again": seconds(*MIDAR, "prepare", data)}
    row["prepared MB"] = sum(file.stat().st_size for file in home.rglob("*")) / 1e6
    folder = data if data.is_dir() else data.parent
    files = sorted(file for file in folder.rglob("*") if kind_of(file.name) and "masks" not in file.parts)
    if not files:
        return row
    start = f"import midar_lib as m; data = m.load_dataset({str(data)!r}); "
    one_step = "m.train('baseline', data, data.domains[0], preset='quick', steps=1, flip=True, jitter=True)"
    seconds("-c", start + one_step)
    run = next(home.glob("runs/baseline-*"))
    predict = (*MIDAR, "predict", run, "--out", home / "masks")
    row |= {f"predict {count}": seconds(*predict, *files[:count]) for count in (1, 100)}

    # A run keeps its test results, so each interface gets a copy that has none.
    command, python, notebook = (shutil.copytree(run, home / name) for name in ("a", "b", "c"))
    return row | {
        "mistakes: command": seconds(*MIDAR, "evaluate", command, data),
        "Python": seconds("-c", f"{start}m.mistakes(m.Run({str(python)!r}), data).html"),
        "notebook": notebook_seconds(f"{start}m.mistakes(m.Run({str(notebook)!r}), data)"),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        pd.DataFrame(
            {"method": ["baseline"], "source": "a", "target": "b", "seed": 0, "accuracy": 50}
        ).to_csv(folder / "results.csv")
        starts = {
            "midar --help": (*MIDAR, "--help"),
            "midar report": (*MIDAR, "report", folder),
            "import midar_lib": ("-c", "import midar_lib"),
            "from midar_lib import train": ("-c", "from midar_lib import train"),
            "import torchvision": ("-c", "import torchvision"),
        }
        for name, arguments in starts.items():
            print(f"{name:<30}{min(seconds(*arguments) for _ in range(2)):5.2f} s")
        sets = [*map(Path, sys.argv[1:]), write_epic_stand_in(folder / "epic-stand-in")]
        rows = {data.name: time_commands(data, folder / f"home-{number}") for number, data in enumerate(sets)}
    print(pd.DataFrame(rows).T.to_string(float_format="%.1f", na_rep="-"))


if __name__ == "__main__":
    main()
