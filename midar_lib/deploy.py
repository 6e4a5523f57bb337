"""Use a trained network: label new files with it, or export it as ONNX."""

import json
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain, count
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from midar_lib import augment, models, text, timeline
from midar_lib.data import read_sample
from midar_lib.data.files.listing import kind_of
from midar_lib.data.files.stills import sample_kind
from midar_lib.errors import DataError, SettingError
from midar_lib.runs.run import Run
from midar_lib.sampling import segment_positions
from midar_lib.storage import atomic, cores
from midar_lib.training.batches import testing_view
from midar_lib.training.device import choose_device


def preprocess(run: Run, file: str | Path) -> Tensor:
    """A file as the network, or its ONNX export, takes it: (1, T, 3, H, W) in [0, 1]."""
    wanted = "video" if run.kind == "video" else "image"
    if not (Path(file).is_file() or wanted == "video" and Path(file).is_dir()):
        raise DataError(f"{file} is not a file.")
    if wanted not in (kind_of(str(file)), sample_kind(file) or wanted):  # an animation can be either
        raise DataError(f"{file} is no {wanted}, and this run was trained on {wanted}s.")
    frames = read_sample(file, run.settings.short_side, wanted)
    chosen = torch.from_numpy(frames[segment_positions(np.array([len(frames)]), run.settings.frames)])
    return testing_view(chosen, torch.tensor([frames.shape[1:3]]), run.kind, run.settings.size)


def _logits(run: Run, files: Sequence[str | Path]) -> Iterator[tuple[str | Path, Tensor]]:
    """Each readable file with its logits. At the end, all the others are named together."""

    def read(file: str | Path) -> Tensor | DataError:
        try:
            return preprocess(run, file)
        except DataError as error:
            return error

    network, faults = run.tested_network(), []
    with ThreadPoolExecutor(cores()) as readers:
        for start in range(0, len(files), 8 * cores()):  # a few at a time keeps memory flat
            some = files[start : start + 8 * cores()]
            for file, clip in zip(some, readers.map(read, some), strict=True):
                if isinstance(clip, DataError):
                    faults.append(str(clip))
                else:
                    yield file, network(clip.to(choose_device())).logits.cpu()
    if faults:
        raise DataError("\n".join(faults))


def predict(
    run: Run, files: Sequence[str | Path], window: float | None = None, stride: float | None = None
) -> pd.DataFrame:
    """The likeliest class of each video or image, and its probability.

    With `window`, in seconds, or for a video far longer than the training clips, a row for each window.
    """
    if run.kind == "segmentation":
        raise SettingError(f"{run} labels pixels, not files. Use save_masks.")
    windows = timeline.window_of_each(run, files, window, stride)
    whole, rows = [file for file in files if file not in windows], {}
    for file, logits in _logits(run, whole) if whole else ():
        rows[file] = [(0.0, math.nan, logits[0])]
    rows |= {file: list(timeline.logits_over_time(run, file, *each)) for file, each in windows.items()}
    table = pd.DataFrame(
        [
            (str(file), start, stop, run.classes[int(logits.argmax())], float(logits.softmax(dim=0).max()))
            for file in files
            for start, stop, logits in rows[file]
        ],
        columns=["file", "start", "stop", "label", "probability"],
    )
    return table if windows else table.drop(columns=["start", "stop"])


def save_timelines(table: pd.DataFrame, classes: Sequence[str], out: Path) -> list[Path]:
    """Each of `predict`'s timelines as CSV and as a picture. No file is ever written over."""
    from midar_lib.viz.results import timeline_figure
    from midar_lib.viz.theme import as_png

    paths = []
    for file, rows in table.dropna(subset="stop").groupby("file", sort=False):
        forms = {"csv": text.as_csv(rows.round(3)), "png": as_png(timeline_figure(rows, classes))}
        for suffix, content in forms.items():
            paths.append(_free_path(out / f"{Path(str(file)).stem}.timeline.{suffix}"))
            with atomic(paths[-1]) as partial:
                partial.write_bytes(content)
    return paths


def save_masks(run: Run, files: Sequence[str | Path], out: Path) -> pd.DataFrame:
    """Write a PNG of class indices for each image, at its full size. No file is ever written over."""
    rows = []
    for file, logits in _logits(run, files):
        size = read_sample(file, kind="image").shape[1:3]
        best, mask = torch.full(size, -torch.inf), torch.zeros(size, dtype=torch.uint8)
        for label, plane in enumerate(logits[0]):  # class by class: a photo's logits would fill gigabytes
            plane = F.interpolate(plane[None, None], size, mode="bilinear")[0, 0]
            best, mask = best.maximum(plane), mask.masked_fill(plane > best, label)
        path = _free_path(out / f"{Path(file).stem}.mask.png")
        with atomic(path) as partial:
            Image.fromarray(mask.numpy()).save(partial)
        rows.append((str(file), str(path)))
    return pd.DataFrame(rows, columns=["file", "mask"])


class _Logits(nn.Module):
    def __init__(self, network: models.Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, clips: Tensor) -> Tensor:
        return self.network(clips).logits


def preprocessing(run: Run) -> dict[str, object]:
    """What `preprocess` does, for a program without this library. Normalisation is inside the network."""
    view = {
        "video": f"the central square of {augment.TEST_CROP} times the short side, resized to size x size",
        "image": "the whole image, resized to size x size",
        "segmentation": "windows of size x size that overlap by a third; average their logits"
        if run.settings.windows
        else "the whole image",
    }
    return {
        "input": "clips: float32 (batch, frames, 3, height, width), RGB from 0 to 1",
        "frames": run.settings.frames,
        "sampling": "the middle frame of each of `frames` equal parts",
        "short_side": run.settings.short_side,
        "view": view[run.kind],
        "size": run.settings.size,
    }


def export(run: Run, path: Path | None = None) -> Path:
    """Write one ONNX file from `clips` to `logits`, with `classes` and `preprocessing` as JSON metadata."""
    path = path or run.path / "model.onnx"
    if path.suffix != ".onnx":
        raise SettingError(f"--out {path} must name an .onnx file.")
    if not find_spec("onnxscript"):
        raise SettingError('Export needs ONNX. In the checkout, run: pip install ".[export]"')
    if path.exists() and b"RGB from 0 to 1" not in path.read_bytes():
        raise SettingError(f"{path} exists, and `midar export` did not write it. Give another --out.")
    example = torch.zeros(2, run.settings.frames, 3, run.settings.size, run.settings.size)
    free = {0: "batch"} | ({3: "height", 4: "width"} if run.kind == "segmentation" else {})
    network = run.network()
    network.architecture = replace(network.architecture, windows=False)  # the caller slides them
    with _quietly():
        program = torch.onnx.export(
            _Logits(network).eval(),
            (example,),
            input_names=["clips"],
            output_names=["logits"],
            dynamic_shapes=(free,),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props.update(
        classes=json.dumps(run.classes), preprocessing=json.dumps(preprocessing(run))
    )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    with atomic(path) as partial:
        program.save(partial, external_data=False)
        if path.exists() and path.read_bytes() != partial.read_bytes():
            path.rename(_free_path(path.with_suffix(".earlier.onnx")))
    return path


def _free_path(path: Path) -> Path:
    """`path`, or the first of a-2.png, a-3.png ... that is not taken."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(each for each in chain([path], numbered) if not each.exists())


@contextmanager
def _quietly() -> Iterator[None]:
    """Without torch's notes to its own developers."""
    log = logging.getLogger("torch.onnx")
    with ExitStack() as restore, warnings.catch_warnings(action="ignore"):
        restore.callback(log.setLevel, log.level)
        log.setLevel(logging.ERROR)
        yield
