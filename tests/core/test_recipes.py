"""midar-plus, lfme-plus and their controls."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytest import approx
from torch.testing import assert_close

import midar_lib
from midar_lib import augment, losses, methods, models
from midar_lib.data.toy import KITCHENS, random_kitchens, toy_kitchens
from midar_lib.experiments import estimate
from midar_lib.methods import METHODS, Batch, Task
from midar_lib.methods.opposites import jitter_time, opposite_labels
from midar_lib.runs.recipe import Recipe

CLASSES = ("open", "wash", "close", "take")
SMALL = models.Architecture("tsm", "small", classes=4, frames=4, dropout=0.0)
ALL_OFF = dict.fromkeys(("color_views", "time_views", "gate", "plain_teachers"), False)


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return Batch(torch.rand(1, 16, 4, 3, 16, 16), torch.arange(16) % 4)


@pytest.fixture
def task():
    teachers = {name: models.build(SMALL) for name in "abc"}
    for teacher in teachers.values():
        torch.nn.init.normal_(teacher.head.weight)
    frozen = {name: teacher.eval().requires_grad_(False) for name, teacher in teachers.items()}
    return Task(SMALL, ("a", "b"), teachers=frozen, classes=CLASSES)


def test_the_gate_by_hand():
    probs = torch.tensor([[[0.9, 0.1], [1.0, 0.0]], [[0.3, 0.7], [1.0, 0.0]]])  # two teachers, two clips
    weights = losses.gate(probs, torch.tensor([0, 1]))  # both are sure and wrong about the second
    assert_close(weights, torch.tensor([[0.75, 0.5], [0.25, 0.5]]))
    assert_close(losses.gated_mixture(probs, weights), torch.tensor([[0.75, 0.25], [1.0, 0.0]]))
    features = torch.tensor([[[1.0], [2.0]], [[3.0], [0.0]]])
    by_hand = 2 * ((0.75 * 1 + 0.25 * 9) + (0.5 * 4 + 0.5 * 0)) / 2
    assert losses.gated_feature_distillation(torch.zeros(2, 1), features, weights) == approx(by_hand)


@pytest.mark.parametrize(
    ("opposites", "expected"),
    [("auto", [2, 1, 0, 3]), (" take : wash", [0, 3, 2, 1]), ("take:wash,close:open", [2, 3, 0, 1])],
)
def test_pairs_swap_and_other_classes_stay(opposites, expected):
    assert opposite_labels(CLASSES, opposites).tolist() == expected
    assert opposite_labels(CLASSES, "none") is None and opposite_labels(("open", "take")) is None


@pytest.mark.parametrize("name", ["midar-plus", "midar-control", "temporal-swap"])
@pytest.mark.parametrize(
    ("opposites", "message"),
    [
        ("open:clse", "Did you mean 'close'"),
        ("open", "pairs like"),
        ("", "pairs like"),
        ("open:close,open:put", "no class twice"),
    ],
)
def test_bad_pairs_are_refused_before_any_teacher_trains(name, opposites, message, tiny, home):
    with pytest.raises(midar_lib.SettingError, match=message):
        midar_lib.train(name, tiny, "D1", opposites=opposites)
    assert not list(home.glob("runs/*"))


def test_the_pairs_reach_the_teacher(tiny):
    recipe = Recipe.of("midar-plus", tiny, "D1", opposites="cut:mix")
    assert recipe.teachers["temporal-swap"].options["opposites"] == "cut:mix"


@pytest.mark.parametrize("frames", [2, 3, 8])
def test_a_label_swaps_exactly_when_its_clip_plays_backwards(frames):
    torch.manual_seed(0)
    numbers, labels = torch.arange(frames).expand(600, -1), torch.arange(600) % 4
    shown, new = jitter_time(numbers, labels, opposite_labels(CLASSES))
    backwards = (shown == numbers.flip(1)).all(dim=1)
    assert backwards.float().mean() == approx(1 / 3, abs=0.07)
    assert torch.equal(new[~backwards], labels[~backwards])
    swaps = set(zip(labels[backwards].tolist(), new[backwards].tolist(), strict=True))
    assert swaps == {(0, 2), (1, 1), (2, 0), (3, 3)}

    shown, new = jitter_time(numbers, labels, None)
    assert torch.equal(new, labels) and not (shown == numbers.flip(1)).all(dim=1).any()
    assert (shown != numbers).any()


def test_with_every_switch_off_midar_plus_is_midar(task, batch):
    plus, paper = METHODS["midar-plus"](task, **ALL_OFF), methods.Student(task)
    paper.load_state_dict(plus.state_dict())
    assert_close(plus.losses(batch), paper.losses(batch))


@pytest.mark.parametrize("plain_teachers", [True, False])
def test_the_loss_of_midar_plus(task, batch, plain_teachers, monkeypatch):
    monkeypatch.setattr(augment, "color_jitter", lambda clips: 1 - clips)
    plus = METHODS["midar-plus"](task, time_views=False, plain_teachers=plain_teachers)
    own = plus.network(1 - batch.clips)
    theirs = [each(batch.clips if plain_teachers else 1 - batch.clips) for each in task.teachers.values()]
    expected = F.cross_entropy(own.logits, batch.labels)
    for clip, label in enumerate(batch.labels):
        probs = [output.logits[clip].softmax(0) for output in theirs]
        weights = [(q[label] + 1e-6) / sum(p[label] + 1e-6 for p in probs) for q in probs]
        mixture = sum(weight * q for weight, q in zip(weights, probs, strict=True))
        expected += F.kl_div(own.logits[clip].log_softmax(0), mixture, reduction="sum") / 16
        for weight, output in zip(weights, theirs, strict=True):
            expected += 3 * weight * F.mse_loss(own.features[clip], output.features[clip]) / 16
    assert_close(sum(plus.losses(batch).values()), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("given", "starts_there"),
    [({"opposites": "none"}, True), ({"opposites": "none", "warm_start": False}, False), ({}, False)],
)
def test_the_student_of_one_teacher_starts_from_it(given, starts_there, tiny):
    brief = {"source": "D1", "steps": 2, "size": 16, "frames": 2}
    teachers = {"color": midar_lib.train("color", tiny, **brief)}
    teachers |= {} if given else {"again": teachers["color"]}
    student = midar_lib.train("midar-plus", tiny, teachers=teachers, lr=1e-12, **brief, **given)
    ours, theirs = (dict(run.network().named_parameters()) for run in (student, teachers["color"]))
    assert all(torch.allclose(ours[name], theirs[name], atol=1e-6) for name in ours) == starts_there


@pytest.mark.parametrize("count", [1, 2])
def test_a_single_teacher_sees_the_students_colors(count, task, batch):
    teachers, seen = dict(list(task.teachers.items())[:count]), []
    teachers["a"].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    METHODS["midar-plus"](replace(task, teachers=teachers), time_views=False).losses(batch)
    assert torch.equal(seen[0], batch.clips) == (count > 1)


def test_the_control_sees_the_students_clips_and_labels(task, batch):
    plus, control = METHODS["midar-plus"](task), METHODS["midar-control"](task)
    torch.nn.init.normal_(plus.network.head.weight)
    control.network.load_state_dict(plus.network.state_dict())
    found = []
    for method in (plus, control):
        torch.manual_seed(1)
        found.append(method.losses(batch)["cross-entropy"])
    assert_close(*found)
    assert found[0] != losses.cross_entropy(plus.network(batch.clips).logits, batch.labels)


def test_without_temporal_views_the_control_has_the_color_teachers_loss(task, batch):
    teacher, control = METHODS["color"](task), METHODS["midar-control"](task, time_views=False)
    control.load_state_dict(teacher.state_dict())
    two_views = Batch(torch.cat([batch.views, 1 - batch.views]), batch.labels)
    found = []
    for method in (teacher, control):
        torch.manual_seed(1)
        found.append(method.losses(two_views))
    assert_close(*found)
    assert control.stages()[0].views == teacher.stages()[0].views


@pytest.mark.parametrize(
    ("name", "today", "stored"),
    [
        ("midar-control", {"contrastive": False}, {"opposites": "auto"}),
        ("lfme-plus", {}, {"guidance_weight": 1.0, "average": True, "head_start": True}),
    ],
)
def test_a_recipe_opens_with_the_settings_that_the_first_release_stored(name, today, stored, tiny):
    run = midar_lib.train(name, tiny, ["D1", "D2"], steps=1, size=16, frames=2, **today)
    run.record["options"] = stored
    assert_close(run.method().state_dict(), run.weights)


@pytest.mark.parametrize(
    ("given", "disturbed"),
    [
        ({}, True),
        ({"time_views": "false"}, False),
        ({"opposites": "none"}, False),
        ({"opposites": "none", "time_views": "true"}, True),
    ],
)
def test_time_is_disturbed_only_with_opposite_classes_or_on_request(given, disturbed, tiny, task, batch):
    plus, control = (Recipe.of(f"midar-{name}", tiny, "D1", **given) for name in ("plus", "control"))
    assert list(plus.teachers) == ["color", "temporal-swap"][: 1 + disturbed]
    assert "teachers" not in plus.changes
    for recipe in (plus, control):
        method, shown = recipe.method(replace(task, jitter=False), **recipe.options), []
        method.network.register_forward_pre_hook(lambda _, inputs, shown=shown: shown.append(inputs[0]))
        method.losses(batch)
        assert torch.equal(shown[0], batch.clips) != disturbed


@pytest.mark.parametrize(
    ("paper", "given", "passes"),
    [("midar", {}, 17 / 3), ("midar", {"opposites": "none"}, 10 / 3), ("lfme", {}, 2)],
)
def test_a_control_trains_for_all_the_passes_of_its_recipe(paper, given, passes, tiny):
    plus, control = (
        Recipe.of(f"{paper}-{name}", tiny, ["D1", "D2"], steps=6, **given) for name in ("plus", "control")
    )
    assert sum(map(estimate.passes, [plus, *plus.teachers.values()])) == approx(passes)
    method = control.method(Task(SMALL, classes=CLASSES), **control.options)
    epochs = control.length.epochs(method.stages())
    assert sum(len(epoch.steps) * len(epoch.stage.views) for epoch in epochs) == approx(6 * passes)
    assert estimate.passes(control) == approx(passes)


def test_the_average_counts_step_s_by_s_times_the_next_two(task, batch):
    method = METHODS["lfme-control"](task)
    values = [5.0, -1.0, 2.0, 7.0]
    for value in values:
        method.losses(batch)
        method.learner.head.bias.data.fill_(value)
        method.learner.backbone.bn1.running_mean.fill_(value)
        method.after_step()
    expected = np.average(values, weights=[6, 24, 60, 120])
    assert method.network.head.bias[0].item() == approx(expected)
    assert method.network.backbone.bn1.running_mean[0].item() == approx(expected)


def test_with_every_switch_off_lfme_plus_trains_as_lfme():
    data = toy_kitchens("image", per_class=(2, 1, 1))
    paper = midar_lib.train("lfme", data, ["D1", "D2"], epochs=2, dropout=0)
    plus = midar_lib.train(
        "lfme-plus", data, ["D1", "D2"], epochs=2, dropout=0, average=False, style_views=False
    )
    assert_close(plus.network(2).head.weight, paper.network(2).head.weight)


def test_mixed_amplitudes_keep_the_phases_and_lie_between_two_clips():
    torch.manual_seed(1)
    clips = 0.4 + 0.2 * torch.rand(6, 2, 3, 7, 9, dtype=torch.float32)  # far from 0 and 1, so nothing is cut
    before, after = np.fft.fft2(clips.numpy()), np.fft.fft2(augment.mix_amplitudes(clips).numpy())
    assert np.abs(np.angle(after / before)).max() < 0.01
    shares = []
    for own, mixed in zip(np.abs(before), np.abs(after), strict=True):
        steps = [(other - own).reshape(-1, 1) for other in np.abs(before)]
        fits = [(np.linalg.lstsq(step, (mixed - own).ravel(), rcond=None)[0], step) for step in steps]
        shares += [next(s[0] for s, step in fits if np.allclose(step @ s, (mixed - own).ravel(), atol=1e-4))]
    assert min(shares) > -1e-3 and 0.2 < max(shares) < 1


@pytest.mark.parametrize("jitter", [True, False])
def test_only_the_target_sees_mixed_styles_and_only_where_colors_may_change(jitter, batch):
    method, seen = METHODS["lfme-plus"](Task(SMALL, ("A", "B"), jitter=jitter)), {}
    for name, network in {"target": method.learner, "expert": method.experts[0]}.items():
        network.register_forward_pre_hook(lambda _, inputs, name=name: seen.update({name: inputs[0]}))
    method.losses(batch)
    assert torch.equal(seen["expert"], batch.clips[: len(batch.clips) // 2])
    assert torch.equal(seen["target"], batch.clips) != jitter


def test_the_lfme_control_is_guided_by_its_labels(batch):
    method = METHODS["lfme-control"](Task(SMALL, jitter=False))
    expected = F.mse_loss(method.learner(batch.clips).logits, torch.eye(4)[batch.labels])
    assert_close(method.losses(batch)["guidance"], expected)


def test_an_average_survives_an_interruption(home, monkeypatch):
    data = toy_kitchens("image", per_class=(2, 1, 1))
    whole = midar_lib.train("lfme-plus", data, ["D1", "D2"], epochs=4).network(4).state_dict()

    def interrupt(name, history, epochs):
        if len(history) == 2:
            raise KeyboardInterrupt

    monkeypatch.setenv("MIDAR_HOME", str(home / "other"))
    with pytest.raises(KeyboardInterrupt):
        midar_lib.train("lfme-plus", data, ["D1", "D2"], epochs=4, watch=interrupt)
    resumed = midar_lib.train("lfme-plus", data, ["D1", "D2"], epochs=4)
    assert_close(resumed.network(4).state_dict(), whole, rtol=0, atol=0)


def test_random_kitchens_are_repeatable_and_fresh():
    first, second = random_kitchens(0, 3), random_kitchens(1, 3)
    assert list(first) == ["K1", "K2", "K3"] and first == random_kitchens(0, 3)
    assert len({*first.values(), *second.values(), *KITCHENS.values()}) == 9
