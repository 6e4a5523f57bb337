"""Views that would change a sample's class are left out, and small data sets train long enough."""

import logging

import pandas as pd
import pytest
import torch
from drawn import (
    drawn,
    grey_row_or_column,
    left_or_right,
    red_or_orange,
    red_row_or_orange_column,
    up_or_down,
)

from midar_lib import augment, train
from midar_lib.data import Pixels
from midar_lib.runs import views
from midar_lib.runs.recipe import Recipe
from midar_lib.training.batches import training_views
from midar_lib.training.settings import Settings


@pytest.mark.parametrize(
    ("classes", "mixed_up"),
    [
        (["left", "right"], True),
        (["SwipeLeft", "swipe_up", "SwipeRight"], True),
        (["turn clockwise", "turn counter-clockwise"], True),
        (["rotate_CW", "rotate_CCW"], True),
        (["push from left to right", "push from right to left"], True),
        (["right whale", "upright bass", "leftovers"], False),
        (["left kick", "left punch"], False),
    ],
)
def test_names_that_differ_by_direction(classes, mixed_up):
    assert bool(views.named_directions(classes)) == mixed_up


@pytest.mark.parametrize(
    ("classes", "mixed_up"),
    [
        (["red", "green"], True),
        (["BlueCar", "bus", "RedCar"], True),
        (["red fox", "blue whale", "fox"], False),
    ],
)
def test_names_that_differ_by_color(classes, mixed_up):
    assert bool(views.named_colors(classes)) == mixed_up


@pytest.mark.parametrize(("flip", "share"), [(True, 0.5), (False, 0)])
def test_flip_mirrors_half_of_the_clips_or_none(flip, share):
    torch.manual_seed(0)
    ramp = torch.arange(32, dtype=torch.uint8)[:, None].expand(400, 1, 32, 32, 3)
    pixels = Pixels(ramp, torch.full((400, 2), 32), torch.zeros(400))
    clips = training_views(pixels, "video", Settings(frames=1, size=16, flip=flip))[0][0, :, 0, 0, 0]
    assert (clips[:, 0] > clips[:, -1]).float().mean() == pytest.approx(share, abs=0.07 * flip)


def test_left_and_right_are_learned_with_no_hint_and_no_setting(caplog):
    data = drawn(left_or_right, ["a", "b"])
    run = train("baseline", data, "A", preset="quick")
    assert run.evaluate(data, "B").accuracy > 90
    assert run.settings.flip is False and run.history.step.iloc[-1] == 150
    assert "flip=false, because mirroring mixes up 'a' and 'b'" in caplog.text
    assert Recipe.of("baseline", data, "A", preset="quick", flip=True).settings.flip is True


def test_up_and_down_are_still_mirrored(caplog):
    caplog.set_level(logging.INFO, "midar")
    assert Recipe.of("baseline", drawn(up_or_down, ["a", "b"]), "A", preset="quick").settings.flip is True
    assert "flip=true" in caplog.text


@pytest.mark.parametrize(("draw", "jitter"), [(red_or_orange, False), (red_row_or_orange_column, True)])
def test_jitter_goes_only_where_nothing_but_color_tells_the_classes(draw, jitter):
    data = drawn(draw, ["ripe", "unripe"], per_class=30)
    assert Recipe.of("baseline", data, "A", preset="quick").settings.jitter is jitter
    assert Recipe.of("baseline", data, "A", preset="paper", flip=True).settings.jitter is True


def test_jitter_stays_where_it_only_slows_the_learning_of_a_shape(monkeypatch):
    data = drawn(grey_row_or_column, ["across", "along"], per_class=30)
    monkeypatch.setattr(augment, "color_jitter", lambda clips, **_: torch.rand_like(clips))  # nothing learns
    assert Recipe.of("baseline", data, "A", preset="quick", flip=True).settings.jitter is True


def test_shuffling_keeps_each_clips_colors_and_not_their_places():
    clips = torch.arange(2 * 2 * 3 * 4 * 4.0).view(2, 2, 3, 4, 4)
    shuffled = views.shuffle_pixels(clips)
    before, after = (each.movedim(2, -1).flatten(1, 3).tolist() for each in (clips, shuffled))
    assert after != before and [sorted(pixels) for pixels in after] == before


def test_a_target_has_no_part_in_the_decision(monkeypatch):
    data, read = drawn(red_or_orange, ["ripe", "unripe"]), set()
    frames = data.store.frames
    monkeypatch.setattr(data.store, "frames", lambda row, *rest: read.add(row) or frames(row, *rest))
    Recipe.of("baseline", data, "A", preset="quick", steps=2)
    assert set(data.table.domain[list(read)]) == {"A"}


def test_our_recipes_leave_out_color_views_on_classes_that_are_colors():
    data = drawn(up_or_down, ["red", "green"])
    recipe = Recipe.of("midar-plus", data, "A", preset="quick", flip=True)
    assert recipe.settings.jitter is False and recipe.teachers["color"].settings.jitter is True


@pytest.mark.parametrize(("given", "steps"), [({}, 150), ({"epochs": 2}, 2), ({"steps": 7}, 7)])
def test_a_preset_has_a_least_length_and_the_users_own_stands(tiny, given, steps):
    assert Recipe.of("baseline", tiny, "D1", **given).length.steps == steps


@pytest.mark.parametrize(
    ("losses", "falling"),
    [([2, 1.8, 1.6, 1.4, 1.2, 1], True), ([2, 1, 0.5, 0.41, 0.4, 0.4], False), ([2], False)],
)
def test_a_loss_that_is_still_falling_is_reported(tiny, monkeypatch, caplog, losses, falling):
    run = train("baseline", tiny, "D1", steps=1)
    monkeypatch.setattr(type(run), "history", pd.DataFrame({"loss": losses}))
    train("baseline", tiny, "D1", steps=1)
    assert ("still falling" in caplog.text) == falling
