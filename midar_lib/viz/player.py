"""Clips that play in the page, as an animated PNG: it needs no kernel, codec or script."""

import io
import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps

from midar_lib.viz.page import Shown, font, with_caption
from midar_lib.viz.theme import INK, RIGHT, WRONG

Clip = np.ndarray | torch.Tensor  # bytes (T, H, W, 3), or floats (T, 3, H, W) in [0, 1]
PAGE_WIDTH, GAP, LINE = 800, 6, 18  # pixels
MOST_FRAMES = 16  # keeps a lesson's file small
PAUSE = 600  # ms on the last frame: in a seamless loop, opening looks much like closing


def as_bytes(clip: Clip) -> np.ndarray:
    """uint8 (T, H, W, 3)."""
    if isinstance(clip, np.ndarray):
        return clip
    return (clip.detach().cpu().movedim(1, -1).clamp(0, 1) * 255).round().byte().numpy()


def strip(clip: Clip) -> np.ndarray:
    """A clip's frames side by side, with white between them."""
    frames = as_bytes(clip)
    gap = max(1, frames.shape[2] // 30)
    return np.hstack(list(np.pad(frames, ((0, 0), (0, 0), (0, gap), (0, 0)), constant_values=255)))[:, :-gap]


def verdict(guess: str, truth: str) -> str:
    """A caption that `play` colors."""
    return f"{'✓' if guess == truth else '✗'} {guess}"


def play(
    clips: Sequence[Clip],
    captions: Sequence[str] = (),
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    side: int = 160,
    seconds: float = 1.6,
    about: str = "",
) -> Shown:
    """Play clips in step, row by row. `captions` go under each; `rows` and `columns` name the grid.

    `about` says below them all where they come from.
    """
    across = math.ceil(len(clips) / max(1, len(rows)))
    left = max((_text_width(name) + 2 * GAP for name in rows), default=0)
    top = LINE + GAP if columns else 0
    side = max(16, min(side, (PAGE_WIDTH - left) // across - GAP))
    step_x = side + GAP
    step_y = step_x + LINE * max((caption.count("\n") + 1 for caption in captions), default=0)
    corners = [(left + n % across * step_x, top + n // across * step_y) for n in range(len(clips))]

    sheet = Image.new("RGB", (left + across * step_x, corners[-1][1] + step_y), "white")
    pen = ImageDraw.Draw(sheet)
    for name, (x, _) in zip(columns, corners, strict=False):
        pen.text((x + side / 2, 3), name, INK, font(14), "ma")
    for name, (_, y) in zip(rows, corners[::across], strict=False):
        pen.text((left - GAP, y + side / 2), name, INK, font(14), "rm", align="right")
    for caption, (x, y) in zip(captions, corners, strict=False):
        for number, line in enumerate(caption.splitlines()):
            ink = {"✓": RIGHT, "✗": WRONG}.get(line[:1], INK)
            pen.text((x + side / 2, y + side + 2 + number * LINE), line, ink, font(14), "ma")

    sheet = with_caption(sheet, about)

    videos = [as_bytes(clip) for clip in clips]
    count = min(MOST_FRAMES, max(map(len, videos)))
    frames = [sheet.copy() for _ in range(count)]
    for video, corner in zip(videos, corners, strict=True):
        resample = Image.Resampling.NEAREST if 2 * video.shape[1] <= side else Image.Resampling.BILINEAR
        for frame, at in zip(frames, np.linspace(0, len(video) - 1, count).round().astype(int), strict=True):
            frame.paste(ImageOps.pad(Image.fromarray(video[at]), (side, side), resample, "white"), corner)
    return Shown(
        f"Clips, playing. {about}".strip(), {"image/png": _animated_png(frames, seconds)}, sheet.width
    )


def _animated_png(frames: list[Image.Image], seconds: float) -> bytes:
    """All frames share one palette, which makes the file several times smaller."""
    pixels = np.vstack(list(map(np.asarray, frames)))
    painted = (pixels[..., 0] & pixels[..., 1] & pixels[..., 2]) < 255
    # The last color is kept for the page's white, which averaging with pale walls would turn grey.
    colors = Image.fromarray(pixels[painted][None]).quantize(255, Image.Quantize.FASTOCTREE)
    indices = np.full(painted.shape, 255, np.uint8)
    indices[painted] = np.asarray(colors)[0]
    reel = Image.fromarray(indices)
    reel.putpalette(bytes(colors.getpalette() or []).ljust(768)[:765] + b"\xff" * 3)
    width, height = frames[0].size
    shown = [reel.crop((0, n * height, width, (n + 1) * height)) for n in range(len(frames))]
    durations = [round(1000 * seconds / len(shown))] * (len(shown) - 1) + [PAUSE]
    png = io.BytesIO()
    still = shown[len(shown) // 2].copy()  # for viewers that do not animate: an action may start late
    still.save(png, "png", save_all=True, default_image=True, append_images=shown, duration=durations, loop=0)
    return png.getvalue()


def _text_width(text: str) -> int:
    return math.ceil(max(font(14).getlength(line) for line in text.split("\n")))
