"""What is tested is what trained, and a stored run comes back only where that is certain."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial, wraps

import pytest
import torch
from torch import nn

from midar_lib import DataError, Run, RunError, SettingError, losses, models, train
from midar_lib.data.toy import KITCHENS, toy_kitchens
from midar_lib.experiments import probes
from midar_lib.methods import METHODS, Baseline, InvariantTeacher, Student
from midar_lib.runs.recipe import Recipe
from midar_lib.storage import digest

SHORT = {"source": "D1", "epochs": 2, "batch_size": 8, "frames": 2}
OWN = """
from torch import nn
from midar_lib.methods import Baseline

class Mine(Baseline):
    def __init__(self, task):
        super().__init__(task)
        self.network.backbone.relu = nn.{}()
"""


def own_file(folder, activation="Tanh"):
    (folder / "mine.py").write_text(OWN.format(activation))
    return f"{folder / 'mine.py'}:Mine"


def new_activation(network):
    network.backbone.layer2[0].relu = nn.GELU()


def hook_after_a_convolution(network):
    network.backbone.conv1.register_forward_hook(lambda conv, inputs, maps: maps.abs())


def norm_before_convolution(network):
    block = network.backbone.layer1[0]
    block.forward = partial(lambda block, x: x + block.conv1(block.bn1(x).relu()), block)


def new_mean(network):
    network.mean.zero_()


@pytest.mark.parametrize(
    "change", [new_activation, hook_after_a_convolution, norm_before_convolution, new_mean]
)
def test_the_changed_network_is_tested_and_teaches(tiny, change, monkeypatch):
    live, teachers = [], []

    class Changed(Baseline):
        def __init__(self, task):
            super().__init__(task)
            change(self.network)
            live.append(self.network)

    run, samples = train(Changed, tiny, **SHORT | {"epochs": 1}), tiny.split("D2", "test")
    clips = probes.as_tested(samples, run.settings)
    expected = live[0](clips).logits.detach()
    torch.testing.assert_close(run.outputs(samples).logits, expected)
    torch.testing.assert_close(Run(run.path).network()(clips).logits, expected)
    assert (
        run.evaluate(tiny, "D2").confusion.sum(0).tolist()
        == expected.argmax(1).bincount(minlength=8).tolist()
    )

    monkeypatch.setattr(Student, "after_step", lambda self: teachers.extend(self.task.teachers.values()))
    train("midar", tiny, teachers=[run], precision="fp32", **SHORT)
    torch.testing.assert_close(teachers[0](clips).logits, expected)


def test_another_process_needs_the_class_only_if_it_changed_the_network(tiny, tmp_path):
    class Dim(InvariantTeacher):
        def perturb(self, clips):
            return clips / 2

    changed, stock = train(own_file(tmp_path), tiny, **SHORT), train(Dim, tiny, **SHORT)
    code = f"from midar_lib import Run; Run({str(stock.path)!r}).network(); print('opened')\n"
    code += f"from midar_lib import cli; cli.main(['export', {str(changed.path)!r}])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("opened\n", 2)
    assert "needs the class Mine" in done.stderr and "--method FILE.py:Mine" in done.stderr


def test_a_class_that_was_edited_since_is_refused(tiny, tmp_path):
    run = train(own_file(tmp_path), tiny, **SHORT)
    assert isinstance(Run(run.path, own_file(tmp_path)).network().backbone.relu, nn.Tanh)
    with pytest.raises(RunError, match="gives other outputs"):
        Run(run.path, own_file(tmp_path, "ELU")).network()


def test_a_network_that_was_patched_in_training_is_refused_without_the_patch(tiny, monkeypatch):
    with monkeypatch.context() as cell:
        cell.setattr(models.Network, "normalised_frames", lambda self, clips: -clips.flatten(0, 1))
        path = train("baseline", tiny, **SHORT).path
    with pytest.raises(RunError, match="no longer computes"):
        Run(path).network()


def test_an_own_run_of_the_first_release_must_repeat_its_validation_score(tmp_path):
    data = toy_kitchens("image", per_class=(20, 5, 1))
    mine = own_file(tmp_path, "LogSigmoid")  # never positive, so a ReLU cannot stand in for it
    path = train(mine, data, "D1", epochs=30, snapshots=False).path
    record = json.loads((path / "run.json").read_text()) | {"method": "Gone"}
    for newer in ("checksum", "probe", "own_network"):
        del record[newer]
    (path / "run.json").write_text(json.dumps(record | {"checksum": digest(record)}))
    with pytest.raises(RunError, match="needs the class Gone"):
        Run(path).evaluate(data, "D2")
    assert Run(path, mine).evaluate(data, "D2").confusion.sum() == 6


def test_own_code_trains_afresh_unless_the_run_is_named(tiny, tmp_path):
    class FromFile(InvariantTeacher):
        def perturb(self, clips):
            return clips * json.loads((tmp_path / "strength.json").read_text())

    def loss(strength, **named):
        (tmp_path / "strength.json").write_text(str(strength))
        return train("midar", tiny, teachers=[FromFile], **SHORT, **named).history.loss.iloc[-1]

    assert loss(0.5) != loss(0.9)
    assert loss(0.5, run_name="a") == loss(0.9, run_name="a") != loss(0.9, run_name="b")
    assert loss(0.5, run_name="a", lr=0.1) != loss(0.5, run_name="a")


def test_an_interrupted_own_run_says_how_to_resume(tiny, tmp_path):
    def stop(*progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stopped:
        train(own_file(tmp_path), tiny, watch=stop, **SHORT)
    epochs, name = [], stopped.value.__notes__[0].split("'")[1]
    train(
        own_file(tmp_path), tiny, run_name=name, watch=lambda _, rows, __: epochs.append(len(rows)), **SHORT
    )
    assert epochs == [2]


@pytest.mark.parametrize(
    ("target", "replacement"),
    [
        ("midar_lib.losses.cross_entropy", wraps(losses.cross_entropy)(lambda *given: os.environ["X"])),
        ("midar_lib.losses.cross_entropy", partial(losses.cross_entropy, smoothing=0.1)),
        ("midar_lib.losses.cross_entropy", nn.CrossEntropyLoss()),
        ("midar_lib.losses.cross_entropy", torch.enable_grad()(lambda *given: None)),
        ("midar_lib.augment.uniform", {}.get),
        ("torch.nn.functional.relu", lambda *given: None),
    ],
)
def test_a_replaced_function_is_never_reused(tiny, monkeypatch, target, replacement):
    before = Recipe.of("color", tiny, "D1").path
    with monkeypatch.context() as cell:
        cell.setattr(target, replacement)
        assert len({before, Recipe.of("color", tiny, "D1").path, Recipe.of("color", tiny, "D1").path}) == 3
    assert Recipe.of("color", tiny, "D1").path == before


def test_every_built_in_method_is_reused_by_another_process(tiny):
    code = (
        "from midar_lib.runs.recipe import *; from midar_lib.data.toy import toy_kitchens\n"
        "for name in METHODS: print(Recipe.of(name, toy_kitchens(per_class=(2, 1, 1)), ['D1', 'D2']).path)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.splitlines() == [str(Recipe.of(name, tiny, ["D1", "D2"]).path) for name in METHODS]


@pytest.mark.parametrize("method", ["baseline", "lfme"])
def test_the_sources_must_be_named_where_there_is_a_choice(tiny, method):
    with pytest.raises(SettingError, match="Name the domains to train on.*D1, D2, D3"):
        train(method, tiny)


def without_splits(seed):
    data = toy_kitchens("image", {"A": KITCHENS["D1"]}, seed, per_class=(4, 1, 1))
    return replace(data, table=data.table.assign(split=""))


def test_new_samples_are_told_by_content_and_not_by_the_domains_name():
    first, other = without_splits(0), without_splits(1)
    run = train("baseline", first, epochs=1)
    own, new = run.evaluate(first, "A"), run.evaluate(other, "A")
    assert (own.split, own.confusion.sum()) == ("validation", len(first.split("A", "val")))
    assert (new.split, new.confusion.sum()) == ("test", 36)
    grown = replace(first, table=other.table.where(other.table.index.to_series() < 5, first.table, axis=0))
    assert run.test_samples(grown, "A").rows.tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(DataError, match="Nothing is left"):
        run.evaluate(replace(first, table=first.table.assign(domain="B")), "B")


def test_a_run_in_sixteen_bits_gives_one_answer(tiny):
    run, samples = train("baseline", tiny, precision="bf16", **SHORT), tiny.split("D1", "val")
    logits = run.network()(probes.as_tested(samples, run.settings)).logits
    torch.testing.assert_close(run.outputs(samples).logits, logits, atol=1e-5, rtol=1e-4)
    assert run.history.validation.max() == probes.accuracy(logits, samples)


def test_an_overflow_in_the_first_step_of_fp16_leaves_sgd_finite(tiny, request):
    class Loud(Baseline):
        def losses(self, batch):
            return {"large": 1000 * super().losses(batch)["cross-entropy"]}

    request.addfinalizer(partial(torch.use_deterministic_algorithms, False))
    torch.use_deterministic_algorithms(True, warn_only=True)  # fills unwritten memory with NaN
    run = train(Loud, tiny, optimizer="sgd", precision="fp16", lr=1e-4, size=16, **SHORT | {"epochs": 10})
    assert not torch.equal(run.network(1).head.weight, run.network(10).head.weight)


LEAVES_ALONE = """
import ctypes, logging, matplotlib, torch, midar_lib
from midar_lib import deploy
from midar_lib.data.toy import toy_kitchens
from midar_lib.experiments import records
from midar_lib.viz.results import results_figure

def state():
    flags = torch.backends.cudnn.benchmark, torch._dynamo.config.recompile_limit, torch.get_num_threads()
    style = matplotlib.rcParams["axes.grid"]
    return flags, torch.get_rng_state().tolist(), style, logging.getLogger("torch.onnx").level

opened, real = [], ctypes.CDLL
ctypes.CDLL = lambda name, *given, **named: opened.append(name) or real(name, *given, **named)
torch.compiler.reset = None
data, before = toy_kitchens(per_class=(1, 1, 1)), state()
run = midar_lib.train("color", data, "D1", epochs=1, frames=2)
run.method(), deploy.export(run), results_figure(records.of_run(run, data))
assert state() == before and None not in opened
"""


def test_library_calls_leave_the_process_alone():
    done = subprocess.run([sys.executable, "-c", LEAVES_ALONE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
