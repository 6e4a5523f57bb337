"""The three presets, for each kind of data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from midar_lib.data.dataset import Dataset
from midar_lib.errors import SettingError, require_known
from midar_lib.training.settings import SETTING_TYPES, Settings, checked

_QUICK = Settings(
    backbone="small",
    size=32,
    dropout=0.1,
    epochs=15,
    optimizer="adamw",
    lr=0.01,
    weight_decay=0.05,
    schedule="cosine",
    snapshots=True,
)
_TSM = Settings(backbone="resnet50", size=224, epochs=150, freeze_norm="all-but-first", head_rate=5.0)
_DOMAINBED = Settings(
    freeze_norm="statistics",
    dropout=0.0,
    optimizer="adam",
    lr=5e-5,
    weight_decay=0.0,
    schedule="constant",
    clip_norm=0.0,
)
_DEEPLAB = Settings(lr=0.01, batch_size=4, schedule="exponential", clip_norm=0.0)

PRESETS: dict[str, dict[str, Settings]] = {
    "quick": {
        "video": _QUICK,
        "image": _QUICK,
        "segmentation": replace(_QUICK, size=48, read_scale=1.0, batch_size=8, epochs=8),
    },
    "standard": {
        "video": replace(
            _QUICK,
            backbone="resnet18",
            size=112,
            dropout=0.5,
            batch_size=16,
            epochs=20,
            lr=2e-4,
            snapshots=False,
        ),
        "image": _DOMAINBED,
        "segmentation": replace(_DEEPLAB, read_scale=1.6, schedule="cosine"),
    },
    "paper": {
        "video": replace(_TSM, pretext_ratio=800 / 150),
        "image": replace(_DOMAINBED, size=224, read_scale=1.0, steps=5001, epoch_steps=300, test_on="train"),
        "segmentation": replace(
            _DEEPLAB, backbone="resnet50", size=768, read_scale=0.0, steps=120_000, epoch_steps=4000
        ),
    },
}


def resolve_settings(
    data: Dataset, preset: str, given: Mapping[str, Any], paper_lr: float | None = None
) -> Settings:
    """The preset for this data, with those of `given` that all methods share."""
    require_known("preset", preset, PRESETS)
    settings = PRESETS[preset][data.kind]
    if preset == "paper" and data.kind == "video":
        settings = replace(settings, lr=paper_lr or settings.lr)
        if data.name == "epic-kitchens":
            settings = replace(settings, select_on="test")
    changes = {
        name: checked(name, value, SETTING_TYPES[name])
        for name, value in given.items()
        if name in SETTING_TYPES
    }
    if "epochs" in changes:
        changes.setdefault("steps", 0)
    settings = replace(settings, **changes)
    if data.kind != "video":
        settings = replace(settings, frames=1)
    if settings.backbone.startswith("small") or settings.weights == "none":
        settings = replace(settings, weights="none", freeze_norm="none")  # frozen random norms cannot learn
    if settings.recompute and settings.freeze_norm == "none":
        raise SettingError(
            "recompute works on a few clips at a time, so it needs ImageNet weights "
            "and freeze_norm=all-but-first or statistics."
        )
    return settings
