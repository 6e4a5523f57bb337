"""A data set of domains: a table of samples, a store of their pixels, and the splits."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd
import psutil

from midar_lib.data.splits import hold_out
from midar_lib.errors import DataError, require_known
from midar_lib.storage import cores, digest

if TYPE_CHECKING:
    from torch import Tensor

Kind = Literal["video", "image", "segmentation"]
IGNORE = 255  # a pixel without a label
MEMORY_BUDGET = min(psutil.virtual_memory().total // 6, 8 * 2**30)  # a larger set streams

log = logging.getLogger("midar")


class Store(Protocol):
    """Gives the pixels of a table's rows, on any thread. A short side of None means as stored."""

    def frames(self, row: int, positions: np.ndarray, short_side: int | None) -> np.ndarray:
        """uint8 (len(positions), height, width, 3). Positions come in any order and may repeat."""

    def mask(self, row: int, short_side: int | None) -> np.ndarray:
        """uint8 (height, width): a class or IGNORE for each pixel. Segmentation only."""


class Pixels(NamedTuple):
    """A batch as bytes. Smaller samples are padded at the bottom and on the right."""

    frames: "Tensor"  # uint8 (B, T, H, W, 3)
    sizes: "Tensor"  # (B, 2): each sample's own height and width
    labels: "Tensor"  # (B,), or uint8 (B, H, W) for masks


@dataclass(eq=False, repr=False)
class Dataset:
    """An image is a clip of one frame. `table` has one row per sample, indexed from 0:

    domain, label   the domain's name; the index into `classes` (-1 for masks)
    split           train, val or test, or "" where none was given
    group           samples of one group never straddle training and validation
    key             a fingerprint of the content, equal for equal files
    origin          where it came from, for people
    frames, height, width   as stored

    Data from files has further columns:

    content, named  the recording's fingerprint and the manifest's group, which may span domains
    place           a fingerprint of the folder that the data was loaded from
    start, stop     the sample's span in its recording
    seconds         how long a clip lasts there; NaN for images and folders of frames
    look, recording_look    thumbnails of the sample and, for a span, of its whole recording
    copy_of, recording      equal for the samples, and for the recordings, that are copies of each other
    shows           masks only: the classes in it
    """

    name: str
    kind: Kind
    classes: tuple[str, ...]
    table: pd.DataFrame
    store: Store
    preset: str = "standard"  # used where none is named
    memo: dict[Any, Any] = field(default_factory=dict, init=False)  # what many runs work out from the table
    _memory: dict[int | None, dict[int, np.ndarray] | None] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name}: {len(self.table)} {self.kind} samples, {len(self.classes)} classes, "
            f"domains {', '.join(self.domains)})"
        )

    @cached_property
    def domains(self) -> tuple[str, ...]:
        return tuple(sorted(self.table.domain.unique()))

    @cached_property
    def longest_side(self) -> int:
        """In a batch that is read as stored: twice the usual side of the domain with the largest pictures."""
        return int(2 * self.table[["height", "width"]].max(axis=1).groupby(self.table.domain).median().max())

    def summary(self) -> pd.DataFrame:
        """Samples by domain and split."""
        counts = pd.crosstab(self.table.domain, self.table.split.replace("", "no split"))
        return counts[[name for name in ("train", "val", "test", "no split") if name in counts]]

    def split(self, domain: str, part: str, seed: int = 0, sources: Sequence[str] = ()) -> "Samples":
        """A domain's train, val or test part. Without given splits, `seed` picks val and test is all.

        A recording or group that it shares with other `sources` is held out of all of them or of none.
        """
        require_known("domain", domain, self.domains)
        require_known("split", part, ("train", "val", "test"))
        if part == "test":
            rows = self.table[self.table.domain == domain]
            given = rows[rows.split == "test"]
            return Samples(self, (given if len(given) else rows).index.to_numpy())
        if (key := ("split", seed, *sorted({domain, *sources}))) not in self.memo:
            rows = self.table[self.table.domain.isin(key[2:]) & (self.table.split != "test")]
            self.memo[key] = dict(list(hold_out(rows, seed).groupby(rows.domain)))
        parts = self.memo[key].get(domain, pd.Series())
        if not {"train", "val"} <= set(parts.unique()):
            raise DataError(
                f"Domain '{domain}' cannot be a source: that takes at least two separate recordings or "
                "groups outside its test split, one to train on and one to validate on, and a class with "
                "more than one sample. Copies count as one."
            )
        return Samples(self, parts.index[parts == part].to_numpy())

    def say_once(self, level: int, message: str) -> None:
        """A command makes many runs on one data set."""
        if message not in self.memo:
            self.memo[message] = True
            log.log(level, "%s", message)

    def has_test_split(self, domain: str) -> bool:
        return bool(((self.table.domain == domain) & (self.table.split == "test")).any())

    def memory(self, short_side: int | None) -> dict[int, np.ndarray] | None:
        """The clips decoded so far at this size, by row; None for a set that is too large and streams."""
        if short_side not in self._memory:
            frames, height, width = self.table[["frames", "height", "width"]].to_numpy().T
            scale = short_side / np.minimum(height, width) if short_side else 1.0
            fits = (3.0 * frames * height * width * scale**2).sum() < MEMORY_BUDGET
            self._memory = {short_side: {} if fits else None}  # one size at a time keeps the budget
        return self._memory[short_side]


@dataclass(eq=False, repr=False)
class Samples:
    """Some rows of a data set."""

    dataset: Dataset
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: slice | np.ndarray | list[int]) -> "Samples":
        return Samples(self.dataset, self.rows[selection])

    def __repr__(self) -> str:
        return f"Samples({len(self)} of {self.dataset.name})"

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.dataset.table.iloc[self.rows]

    @cached_property
    def labels(self) -> np.ndarray:
        return self.table.label.to_numpy(np.int64, copy=True)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.table.frames.to_numpy()

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.table.key.tolist(), self.labels.tolist()])

    def clip(self, index: int, short_side: int | None = None) -> np.ndarray:
        """All frames of one sample, to look at: uint8 (frames, height, width, 3)."""
        return self.dataset.store.frames(int(self.rows[index]), np.arange(self.lengths[index]), short_side)

    def read(self, indices: np.ndarray, positions: np.ndarray, short_side: int | None) -> Pixels:
        """The frames at `positions` (B, T) of the samples at `indices` (B,)."""
        import torch  # here, because it takes seconds and `midar prepare` needs it only for video

        store, rows = self.dataset.store, self.rows[indices].tolist()
        decoded = self.dataset.memory(short_side)
        if decoded is not None:
            missing = {row: index for row, index in zip(rows, indices, strict=True) if row not in decoded}
            whole = _readers.map(lambda index: self.clip(index, short_side), missing.values())
            decoded.update(zip(missing, whole, strict=True))
            clips = [decoded[row][at] for row, at in zip(rows, positions, strict=True)]
        else:
            clips = list(_readers.map(lambda row, at: store.frames(row, at, short_side), rows, positions))
        if self.dataset.kind == "segmentation":
            masks = list(_readers.map(lambda row: store.mask(row, short_side), rows))
            if short_side is None and len(rows) > 1:  # or one huge picture would pad all the others
                steps = [-(-max(mask.shape) // self.dataset.longest_side) for mask in masks]
                clips = [clip[:, ::step, ::step] for clip, step in zip(clips, steps, strict=True)]
                masks = [mask[::step, ::step] for mask, step in zip(masks, steps, strict=True)]
            labels = _pad_and_stack(masks, IGNORE)
        else:
            labels = self.labels[indices]
        sizes = np.array([clip.shape[1:3] for clip in clips])
        return Pixels(*map(torch.from_numpy, (_pad_and_stack(clips, 0), sizes, labels)))


def _pad_and_stack(arrays: list[np.ndarray], fill: int) -> np.ndarray:
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return np.stack(arrays)
    stacked = np.full((len(arrays), *np.max(list(shapes), axis=0)), fill, np.uint8)
    for target, array in zip(stacked, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stacked


# Threads, not processes: the decoders release the GIL, and nothing has to be forked or pickled.
_readers = ThreadPoolExecutor(cores())
