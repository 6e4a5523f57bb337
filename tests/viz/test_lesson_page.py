"""The numbers behind the lessons' figures, players and measurements."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageSequence

import midar_lib
from midar_lib import augment, losses
from midar_lib.course import Lesson, captions, live, outcomes
from midar_lib.course.labels import label
from midar_lib.data.toy import KITCHENS, toy_kitchens
from midar_lib.experiments import probes, records
from midar_lib.training.batches import testing_batches as batches_of
from midar_lib.viz import charts
from midar_lib.viz.page import answer, captioned, measured, show_source
from midar_lib.viz.player import play
from midar_lib.viz.theme import COLORS

TABLE = pd.DataFrame({"D1": [90.0, 80.0], "D2": [30.0, 55.0]}, ["baseline", "color"])
HISTORY = pd.DataFrame(
    {
        "epoch": [1, 2],
        "loss": [3, 1],
        "loss a b": [3.0, 1.0],
        "validation": [20, 70],
        "weight color": [0.5, 0.6],
    }
)


def test_clips_play_in_step_and_in_order():
    rising = np.linspace(0, 240, 4).astype(np.uint8)[:, None, None, None] * np.ones((1, 20, 20, 3), np.uint8)
    falling = torch.tensor(rising[::-1] / 255).movedim(-1, 1)
    movie = Image.open(io.BytesIO(play([rising, falling], side=20).forms["image/png"]))
    pictures = np.array([np.array(frame.convert("L")) for frame in ImageSequence.Iterator(movie)])
    still, frames = pictures[0], pictures[1:]
    assert movie.default_image and np.array_equal(still, frames[2])
    assert frames[:, 10, 10].tolist() == [0, 80, 160, 240] == frames[::-1, 10, 36].tolist()
    assert (frames[:, 10, 22] == 255).all()


def test_bars_lines_and_heat_maps_show_their_table():
    bars = charts.bars(TABLE, "accuracy").axes[0]
    assert [bar.get_height() for bar in bars.patches] == [90, 30, 80, 55]
    line = charts.lines(TABLE.set_axis([0, 30], axis=1), "hue", "accuracy").axes[0].lines[1]
    assert line.get_xydata().tolist() == [[0, 80], [30, 55]] and line.get_color() == COLORS["color"]
    heat = charts.heat_map(TABLE, "accuracy", "target", "network").axes[0]
    assert [text.get_text() for text in heat.texts] == ["90", "30", "80", "55"]


def test_confusions_are_shares_of_the_true_class():
    axes = charts.confusions({"run": np.array([[3, 1, 0], [0, 2, 0], [0, 0, 0]])}, list("abc")).axes[0]
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (0.5, 0.5): "75",
        (1.5, 0.5): "25",
        (1.5, 1.5): "100",
    }


def test_curves_show_each_term_and_weight():
    drawn = [
        {line.get_label(): list(line.get_ydata()) for line in axes.lines if line.get_label()[0] != "_"}
        for axes in live.history_figure("midar", HISTORY, 5).axes
    ]
    assert drawn == [{"a b": [3, 1]}, {"validation": [20, 70]}, {"color": [0.5, 0.6]}]


@pytest.mark.parametrize(("keep", "pictures"), [(True, [False, True, True]), (False, [False, True, False])])
def test_live_curves_draw_during_training_and_stay_only_if_kept(monkeypatch, keep, pictures):
    shown = []
    for method in ("display", "update"):
        monkeypatch.setattr(live.DisplayHandle, method, lambda _, output: shown.append(output))
    curves = live.LiveCurves("curves", keep)
    curves("midar", HISTORY[:1], 2)
    curves("midar", HISTORY, 2)
    curves.close()
    assert ["image/png" in output.forms for output in shown] == pictures
    assert all(output.text.startswith("curves") for output in shown)


def test_names_stay_text_in_a_table():
    html = measured(TABLE.rename(index={"color": "<b>"}, columns={"D1": "<i>"}), "<u>").forms["text/html"]
    assert "&lt;b&gt;" in html and not any(tag in html for tag in ("<b>", "<i>", "<u>"))


def test_a_caption_is_part_of_the_picture_and_an_answer_is_folded_text():
    figure = charts.bars(TABLE, "accuracy")
    short, long = (Image.open(io.BytesIO(captioned(figure, "word " * n).forms["image/png"])) for n in (1, 60))
    assert short.width == long.width and short.height < long.height
    assert np.array(long.convert("L"))[short.height :].min() < 128
    assert answer("a <b>").forms["text/html"].endswith("</summary><p>a &lt;b&gt;</p></details>")


def test_validation_clips_are_never_called_test_clips():
    toys = toy_kitchens(kitchens={"home": KITCHENS["D1"], "away": KITCHENS["D2"]}, per_class=(5, 1, 1))
    own = replace(toys, name="my-videos", table=toys.table.assign(split=""))
    lesson = Lesson(own, "quick", source="home", epochs=1, batch_size=4, epoch_steps=1)
    run = lesson.train("baseline", watch=lambda *_: None)
    held_out = len(run.seen["val"])
    assert lesson.tested_on(run) == f"my-videos: 56 test clips of away; {held_out} validation clips of home."
    assert lesson.tested_on(run) in lesson.bars({"baseline": run}).text
    assert captions.about(own.split("home", "train")[[0, 0]], run) == "my-videos: 1 training clip of home."


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ([20, 21, 20], ["LFME scored below the baseline", "20.3% against 30.0%", "excludes zero"]),
        ([29, 36, 31], ["LFME scored above the baseline", "includes zero"]),
        ([35], ["LFME scored above", "With one seed"]),
    ],
)
def test_an_outcome_says_who_lost(scores, words):
    rows = [("lfme", "A", "B", *each) for each in enumerate(scores)]
    rows += [("baseline", "A", "B", seed, 30) for seed in range(len(scores))]
    found = records.completed(pd.DataFrame(rows, columns=["method", "source", "target", "seed", "accuracy"]))
    said = outcomes.outcome(found, "lfme", "baseline")
    assert [word for word in words if word not in said] == []


def test_codes_get_the_tables_labels():
    assert [label(name) for name in ("rule-mean", "midar", "mine")] == [
        "average of teachers",
        "MIDAR",
        "mine",
    ]


def test_source_is_the_librarys_own():
    shown = show_source(losses.adaptive_reweighting).forms["text/markdown"]
    assert "# midar_lib/losses.py\ndef adaptive_reweighting(" in shown


@pytest.fixture(scope="module")
def samples():
    return toy_kitchens(kitchens={"D1": KITCHENS["D1"]}, per_class=(2, 1, 2)).split("D1", "test")


def test_spread_takes_each_class_in_turn(samples):
    assert probes.spread(samples, 10).labels.tolist() == [0, 0, 1, 1, 2, 3, 4, 5, 6, 7]
    assert len(probes.spread(samples, 99)) == 16


def test_feature_invariance_is_zero_for_a_swap_with_every_other_clip():
    features = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
    swaps = [probes.feature_invariance(features, features.roll(n, 0)) for n in range(1, 5)]
    assert np.mean(swaps) == pytest.approx(0, abs=1e-6)


def test_a_network_without_the_shift_is_found_invariant_to_reversal_alone(samples):
    run = midar_lib.train(
        "baseline", samples.dataset, shift=False, epochs=2, precision="fp32", progress=False
    )
    clips, _ = next(batches_of(samples, run.settings, torch.device("cpu")))
    assert torch.equal(probes.as_tested(samples, run.settings), clips)

    changes = {"reverse": augment.t_reverse, "jitter": augment.color_jitter}
    table = probes.invariance({"one": run, "again": run}, samples, changes)
    assert table.loc["one"].equals(table.loc["again"])
    assert table.loc["one", ("features", "reverse")] == pytest.approx(1)
    assert table.loc["one", ("features", "jitter")] < 0.99
    assert table.loc["one", ("accuracy", "reverse")] == run.evaluate(samples.dataset, "D1").accuracy
