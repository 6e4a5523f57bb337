"""Turn a folder, a manifest or a built-in name into a Dataset.

The importers are imported only when files are read, so that the core needs nothing but the Dataset.
"""

from pathlib import Path

import numpy as np

from midar_lib.data.dataset import Dataset, Kind
from midar_lib.errors import require_known
from midar_lib.storage import cores

TOYS: dict[str, Kind] = {"toy:video": "video", "toy:images": "image", "toy:masks": "segmentation"}


def load_dataset(path: str | Path | Dataset | None = None) -> Dataset:
    """Open a folder, a manifest, a list or a download of EPIC-KITCHENS, and prepare what is new in it.

    A folder may be followed by what its levels mean, as in "films/{class}/{clip}".
    Without a path, the toy kitchens. "toy:video", "toy:images" and "toy:masks" name their three kinds.
    """
    if isinstance(path, Dataset):
        return path
    if path is None or str(path).startswith("toy:"):
        from midar_lib.data.toy import toy_kitchens

        name = str(path or "toy:video")
        require_known("built-in data set", name, TOYS)
        return toy_kitchens(kind=TOYS[name])
    from midar_lib.data.files.load import load_files

    return load_files(Path(path).expanduser())


def read_video(path: str | Path) -> np.ndarray:
    """Every frame of any video file, as a player shows it: uint8 (frames, height, width, 3)."""
    from midar_lib.data.files import video

    return video.read_all(path)


def read_sample(path: str | Path, short_side: int | None = None, kind: str | None = None) -> np.ndarray:
    """One video or image with the very pixels that a data set would give: uint8 (frames <= 64, H, W, 3).

    A folder of frames and an animation are videos. With `kind="image"`, an animation gives its first frame.
    """
    from midar_lib.data.files import images, stills

    if (kind or stills.sample_kind(path)) == "image":
        return images.read_image(path, short_side)[None]
    from midar_lib.data.files import clips

    encoded: list[bytes] = []
    clips.cut(path, [clips.WHOLE], lambda _, frames: encoded.append(clips.encode(frames)), cores())
    return clips.read_clip(encoded[-1], None, short_side)
