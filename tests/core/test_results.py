"""No command loses a result or a user's file, and variants never merge."""

import pandas as pd
import pytest

from midar_lib import DataError, SettingError, deploy, train
from midar_lib.experiments import records, statistics
from midar_lib.experiments.commands import carry_out
from midar_lib.experiments.output import Output
from midar_lib.experiments.plan import Request
from midar_lib.experiments.report import from_records, report
from midar_lib.runs.recipe import Recipe

BRIEF = {"epochs": 1, "size": 16, "frames": 2}


def run(data, out, **settings):
    carry_out(Request(data, ["baseline"], sources=["D1"], settings=BRIEF | settings), out)


def test_a_second_command_keeps_the_first_ones_results_and_both_stay_apart(tiny, tmp_path):
    run(tiny, out := tmp_path / "out")
    first = {name: (out / name).read_bytes() for name in ("results.csv", "results.png", "runs.csv")}
    run(tiny, out)
    assert not (out / "earlier").exists()
    run(tiny, out, lr=0.5)
    (earlier,) = out.glob("earlier/*")
    assert {name: (earlier / name).read_bytes() for name in first} == first
    assert "lr=0.5" in report([out], out) and "lr=0.5" not in report([earlier], earlier)

    both = pd.concat([records.read(earlier), records.read(out)])
    for table in (both, records.read(earlier, out)):
        assert list(statistics.by_pair(table)) == ["baseline (default)", "baseline (lr=0.5)"]
    with pytest.raises(DataError, match="lr=0.5"):
        statistics.grid(both, "baseline")
    assert both.tested.tolist() == [8] * 6 and both.changes.iloc[0] == "epochs=1 frames=2 size=16"


def test_the_curves_have_each_epoch_of_the_run_that_the_results_name(tiny, tmp_path):
    longer = {"epochs": 3, "epoch_steps": 2}
    run(tiny, tmp_path, **longer)
    curves, trained = pd.read_csv(tmp_path / "curves.csv"), train("baseline", tiny, "D1", **BRIEF | longer)
    assert curves.step.tolist() == [2, 4, 6] and set(curves.run) == set(records.read(tmp_path).run)
    assert curves.validation.max() == pytest.approx(trained.validation, abs=1e-4)
    assert curves.loss.tolist() == pytest.approx(trained.history.loss.tolist(), abs=1e-4)


@pytest.mark.parametrize("name", ["runs.csv", "results.csv", "alpha.png"])
def test_a_users_file_stops_the_command_before_it_trains(tiny, tmp_path, home, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SettingError, match=f"{name} exists, and midar did not write it"):
        run(tiny, tmp_path)
    assert (tmp_path / name).read_text() == "mine" and not (home / "runs").exists()


OLD = {
    "results.csv": "method,source,target,seed,accuracy\nbaseline,A,A,0,90.0\nbaseline,A,B,0,50.0\n",
    "runs.csv": "method,source,seed,run\nbaseline,A,0,baseline-A\n",
}


def test_a_folder_of_the_first_release_is_read_and_kept(tiny, tmp_path):
    for name, content in OLD.items():
        (tmp_path / name).write_text(content, newline="")
    assert statistics.by_pair(records.read(tmp_path)).baseline[statistics.MEAN] == 50
    report([tmp_path], tmp_path)
    run(tiny, tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.glob("earlier/*/*.csv")} == OLD


def test_a_report_leaves_a_users_pictures_alone(tmp_path):
    for name in ("results.png", "alpha.png"):
        (tmp_path / name).write_text("mine")
    (tmp_path / "results.csv").write_text(OLD["results.csv"])
    assert "50.0" in report([tmp_path], tmp_path)
    assert {path.read_text() for path in tmp_path.glob("*.png")} == {"mine"}


def test_tables_from_a_folders_own_records_keep_them_and_an_edited_table(tiny, tmp_path):
    carry_out(Request(tiny, tables="2", sources=["D1"], settings=BRIEF), tmp_path)
    (tmp_path / "table-2.tex").write_text("edited")
    from_records("2", tmp_path / "records.csv", tmp_path)
    assert (tmp_path / "records.csv").exists() and "tabular" in (tmp_path / "table-2.tex").read_text()
    assert [path.read_text() for path in tmp_path.glob("earlier/*/*.tex")] == ["edited"]
    assert set(pd.read_csv(tmp_path / "curves.csv").run) == set(records.read(tmp_path).run)


def test_two_commands_that_take_turns_lose_nothing(tmp_path):
    first, second = Output(tmp_path), Output(tmp_path)
    for output, content in [(first, b"a1"), (second, b"b1"), (first, b"a2"), (second, b"b2")]:
        output.write({"results.csv": content})
    assert (tmp_path / "results.csv").read_bytes() == b"b2"
    assert (tmp_path / "earlier" / first.command / "results.csv").read_bytes() == b"a2"


def test_export_keeps_an_earlier_model_and_a_users_file(tiny, tmp_path):
    runs, out = [train("baseline", tiny, "D1", seed=seed, **BRIEF) for seed in (0, 1)], tmp_path / "m.onnx"
    first = deploy.export(runs[0], out).read_bytes()
    assert deploy.export(runs[1], out).read_bytes() != first == (tmp_path / "m.earlier.onnx").read_bytes()
    out.write_text("mine")
    with pytest.raises(SettingError, match="did not write it"):
        deploy.export(runs[0], out)


def test_changes_name_the_settings_of_the_method_and_of_its_teachers(tiny):
    def changes(**given):
        return records.as_changes(Recipe.of("midar", tiny, "D1", **given).changes)

    assert changes() == changes(lr=0.01, rule="arw") == ""
    assert changes(rule="mean", lr="0.5") == "lr=0.5 rule=mean"
    assert changes(teachers="color", temperature=1) == "color.temperature=1.0 teachers=color"
    stored = train("color", tiny, "D1", **BRIEF)
    expected = "color.epochs=1 color.lr=preset frames=2 lr=0.5 size=16 teachers=color"
    assert changes(teachers=[stored], frames=2, size=16, lr=0.5) == expected
