from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest

from midar_lib.data.toy import (
    BACKGROUNDS,
    KITCHENS,
    PARTS,
    STILL_VERBS,
    VERBS,
    Kitchen,
    camera,
    drawing,
    render_clip,
    render_still,
    single_shifts,
    toy_kitchens,
)
from midar_lib.data.toy import dataset as toy_dataset
from midar_lib.errors import SettingError
from midar_lib.training.presets import PRESETS

D1, D2, D3 = KITCHENS.values()
FEW = (2, 1, 1)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MIDAR_HOME", str(tmp_path))
    return tmp_path / "data" / "prepared" / "toy"


def difference(first, second):
    return np.abs(first.astype(float) - second).mean()


def test_shapes_land_where_they_are_put():
    wall = drawing.Shape(drawing.box(0, 4, 4), (0, 0, 0), "wall")
    centres = np.array([[-0.25 - 0.25j], [0.25 - 0.25j]])
    square = drawing.Shape(drawing.box(centres, 0.49, 0.49), (200, 100, 40), "food")
    expected = np.zeros((2, 4, 4), bool)
    expected[0, :2, :2] = expected[1, :2, 2:] = True

    assert np.array_equal(drawing.label([wall, square], 4, np.zeros(2)), expected * PARTS.index("food"))
    frames = drawing.paint([wall, square], 4, np.zeros(2), lamp=np.array([0.5, 1, 1]))
    assert np.array_equal(frames, expected[..., None] * [100, 100, 40])


def test_a_jolt_moves_still_and_moving_shapes_alike():
    wall = drawing.Shape(drawing.box(0, 4, 4), (0, 0, 0), "wall")
    for centre in (0, np.zeros((2, 1))):
        square = drawing.Shape(drawing.box(centre, 0.39, 0.39), (0, 0, 0), "food")
        steady, jolted = drawing.label([wall, square], 10, np.array([0, 0.1 - 0.1j]))
        assert steady.any()
        assert np.array_equal(jolted, np.roll(steady, (1, -1), axis=(0, 1)))


@pytest.mark.parametrize(("verb", "reverse"), [("take", "put"), ("open", "close")])
@pytest.mark.parametrize("kitchen", [D1, D2, D3])
def test_pairs_differ_only_in_order(verb, reverse, kitchen):
    clip = render_clip(verb, kitchen, 3, 24)
    assert clip.shape == (40, 24, 24, 3) and clip.dtype == np.uint8
    assert np.array_equal(render_clip(reverse, kitchen, 3, 24), clip[::-1])
    assert difference(clip[0], clip[-1]) > 5


@pytest.mark.parametrize("verb", VERBS)
def test_positions_pick_frames_of_the_whole_clip(verb):
    positions = [39, 0, 7, 7]
    assert np.array_equal(render_clip(verb, D3, 1, 20, positions), render_clip(verb, D3, 1, 20)[positions])


@pytest.mark.parametrize("verb", VERBS)
def test_every_fifth_of_a_clip_moves_even_on_a_tripod(verb):
    for kitchen in KITCHENS.values():
        fifths = render_clip(verb, replace(kitchen, shake=0), 0, 37).reshape(5, 8, 37, 37, 3)
        assert all(difference(fifth[0], fifth[-1]) > 0.2 for fifth in fifths)


@pytest.mark.parametrize("speed", [0.5, 1, 2, 4])
def test_an_action_takes_a_clip_divided_by_the_speed(speed):
    time = np.linspace(0, 1, 1001)[:, None]
    sides = set()
    for seed in range(8):
        progress, gaze = camera._timing(time, speed, np.random.default_rng(seed))
        is_acting = np.diff(progress[:, 0]) > 0
        assert is_acting.mean() == pytest.approx(min(1, 1 / speed), abs=0.003)
        assert np.ptp(progress) == pytest.approx(min(1, speed))
        assert not gaze[(progress[:, 0] > 0) & (progress[:, 0] < 1)].any()
        sides.add(np.sign(gaze[0]))
    assert sides == ({-1, 1} if speed > 1 else {0})


def test_a_still_shows_the_hand_in_any_kitchen():
    hectic = Kitchen(speed=4, shake=1)
    for seed in range(30):
        _, mask = render_still("mix", hectic, seed, 24)
        assert {PARTS.index("hand"), PARTS.index("food")} <= set(mask.flat)


def test_the_hand_comes_from_either_side():
    masks = [render_still("mix", D1, seed, 24)[1] == PARTS.index("hand") for seed in range(40)]
    from_the_left = sum(mask[:, :12].sum() > mask[:, 12:].sum() for mask in masks)
    assert 10 <= from_the_left <= 30


def test_the_kitchens_differ_in_every_factor_and_single_shifts_in_one():
    for source, target in [(D1, D2), (D2, D3), (D3, D1)]:
        shifts = single_shifts(source, target)
        changed = {
            factor: {name for name, value in asdict(kitchen).items() if value != getattr(source, name)}
            for factor, kitchen in shifts.items()
        }
        assert changed == {
            "color": {"hue", "warmth"} | ({"light"} if D2 in (source, target) else set()),
            "speed": {"speed"},
            "background": {"background"},
            "shake": {"shake"},
        }
        clip = render_clip("cut", source, 0, 24)
        assert all(difference(clip, render_clip("cut", kitchen, 0, 24)) > 1 for kitchen in shifts.values())


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_color_and_background_leave_the_action_where_it_was(background):
    other = replace(D1, hue=20, warmth=1, light=0.5, background=background)
    for seed, verb in enumerate(STILL_VERBS):
        assert np.array_equal(render_still(verb, D1, seed, 24)[1], render_still(verb, other, seed, 24)[1])


def test_masks_match_their_pictures():
    samples = toy_kitchens("segmentation", {"white lamp": Kitchen()}, per_class=(4, 1, 1)).split(
        "white lamp", "train"
    )
    pixels = samples.read(np.arange(len(samples)), np.zeros((len(samples), 1), int), None)
    pictures, masks = pixels.frames[:, 0].numpy().astype(int), pixels.labels.numpy()
    assert masks.shape == (24, 48, 48) and set(np.unique(masks)) == set(range(len(PARTS)))
    blueness = pictures[..., 2] - pictures[..., 0]
    assert np.median(blueness[masks == PARTS.index("water")]) > 100
    assert np.median(blueness[masks == PARTS.index("food")]) < -50


@pytest.mark.parametrize(("kind", "verbs"), [("video", 8), ("image", 6), ("segmentation", 6)])
def test_a_data_set_has_its_splits_and_is_stored_as_the_quick_preset_reads_it(kind, verbs, cache):
    data = toy_kitchens(kind)
    assert data.summary().to_numpy().tolist() == [[60 * verbs, 12 * verbs, 30 * verbs]] * 3
    assert data.table.key.is_unique
    assert data.table.groupby("group").split.nunique().max() == 1
    assert set(data.table.height) == {PRESETS[data.preset][kind].short_side}
    assert not cache.exists()


def test_kitchens_share_their_test_actions_and_no_others():
    data = toy_kitchens(kitchens={"here": D1, "there": D1}, per_class=FEW)
    for part, shared in [("train", False), ("val", False), ("test", True)]:
        here, there = (data.split(name, part).clip(0, 16) for name in data.domains)
        assert np.array_equal(here, there) == shared


def test_keys_follow_the_kitchen_the_seed_and_the_code_but_not_the_neighbours(monkeypatch):
    def keys(kitchens, seed=0):
        table = toy_kitchens(kitchens=kitchens, seed=seed, per_class=FEW).table
        return set(table.key[table.domain == "D2"])

    usual = keys(KITCHENS)
    assert keys({"D2": D2}) == usual
    assert keys({"D2": Kitchen(speed=2)}) == keys({"D2": Kitchen(speed=2.0)})
    assert not usual & keys({"D2": replace(D2, shake=0)})
    assert not usual & keys(KITCHENS, seed=1)
    monkeypatch.setattr(toy_dataset, "_drawing_code", lambda: "edited")
    assert not usual & keys(KITCHENS)


def test_a_split_is_drawn_once_and_holds_the_right_clips(cache, monkeypatch):
    samples = toy_kitchens(per_class=FEW).split("D2", "train")
    assert samples.clip(0, 64).shape == (40, 64, 64, 3)
    assert not cache.exists()

    with ThreadPoolExecutor(4) as threads:
        clips = list(threads.map(samples.clip, range(len(samples))))
    assert len(list(cache.iterdir())) == 1
    for clip, row, label in zip(clips, samples.rows, samples.labels, strict=True):
        seed = samples.dataset.store.shots[row].seed
        assert np.array_equal(clip, render_clip(VERBS[label], D2, seed, 37))

    monkeypatch.setattr(toy_dataset, "render_clip", None)
    assert np.array_equal(toy_kitchens(per_class=FEW).split("D2", "train").clip(5), clips[5])


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: Kitchen(background="tile"), "tiles"),
        (lambda: Kitchen(speed=0), "speed"),
        (lambda: Kitchen(light=float("nan")), "light"),
        (lambda: render_clip("stir", D1, 0, 32), "mix"),
        (lambda: render_clip("mix", D1, 0, 100_000), "size"),
        (lambda: render_clip("mix", D1, 0, 32, [40]), "positions"),
        (lambda: toy_kitchens("masks"), "segmentation"),
        (lambda: toy_kitchens(kitchens={}), "kitchens"),
        (lambda: toy_kitchens(per_class=(5, 0, 5)), "per_class"),
    ],
)
def test_mistakes_are_named(mistake, named):
    with pytest.raises(SettingError, match=named):
        mistake()
