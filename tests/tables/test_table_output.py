"""Tables from records alone: their figures, the published ones beside them, and the files."""

import pandas as pd
import pytest

from midar_lib import DataError, cli, text
from midar_lib.experiments import layout, published, records
from midar_lib.experiments.summary import summarise
from midar_lib.experiments.tables import TABLES
from midar_lib.viz.tables import table_figure


def score(name, pair, seed):
    return 30.0 + 2 * pair + seed + (name in ("midar", "lfme")) * (4 + seed)


def test_a_row_beside_the_published_one(made_up):
    summary = summarise(made_up(score, "4"), TABLES["4"])
    assert layout.cells(summary).iloc[-1].to_dict() == {
        "method": "MIDAR",
        "ours": "41.0 ± 3.7",
        "seeds": "3",
        "seed sd": "2.0",
        "vs baseline": "+5.0 [+2.5, +7.5]",
        "on source": "90.0",
        "published": "41.12 ± 2.61",
    }
    assert summary.by_pair.loc["baseline", "D3 -> D2"] == 41 and summary.by_seed.loc["MIDAR", "seed 2"] == 43
    assert summary.floor == 12.5
    intervals, dots = table_figure(summary).axes[1].collections
    assert dots.get_offsets()[-1].tolist() == [5, 5]
    assert intervals.get_segments()[-1][:, 0] == pytest.approx([2.516, 7.484], abs=1e-3)


def test_every_row_of_midars_tables_is_built_and_has_its_figure():
    for name in published.read("midar").table.unique():
        assert list(published.figures(TABLES[name])[0].index) == list(TABLES[name].rows.values())
    assert published.figures(TABLES["7"])[0].published.tolist() == [40.52, 41.12, 43.08, 43.54]


@pytest.mark.parametrize(
    ("data", "backbone", "lfme"),
    [("mine", "small", 60.8), ("pacs", "resnet18", 82.4), ("PACS", "resnet50", 85.0)],
)
def test_domainbed_shows_the_matching_benchmark_and_rivals_that_are_not_built(made_up, data, backbone, lfme):
    found = made_up(score, "domainbed").assign(data=data, backbone=backbone)
    rows = summarise(found, TABLES["domainbed"]).rows
    assert rows.published["LFME"] == lfme
    assert pd.isna(rows.score["Fish"]) and rows.published["Fish"] > 0


@pytest.mark.parametrize("run", [["baseline"], ["midar"]])
def test_rows_without_runs_say_so(made_up, run):
    summary = summarise(made_up(score, "4", variants=run), TABLES["4"])
    assert summary.rows.score.notna().sum() == 1 and summary.rows.difference.isna().all()
    assert "nan" not in layout.as_markdown(summary) + layout.as_latex(summary)
    assert (layout.cells(summary).ours == "not measured").sum() == 5
    assert [each.get_text() for each in table_figure(summary).axes[0].texts] == ["not measured"] * 5


def test_files_come_from_records_alone_and_names_stay_text(made_up, tmp_path, capsys):
    found = made_up(score, "segmentation").assign(data="=50% a_b|c").replace({"D1": "NA", "D2": "=1|2"})
    text.write_csv(found, tmp_path / "records.csv")
    with pytest.raises(SystemExit, match="0"):
        cli.main(["reproduce", "all", "--records", str(tmp_path), "--out", str(tmp_path / "out")])
    assert "38.37" in capsys.readouterr().out
    written = {path.name: path for path in (tmp_path / "out").glob("[!.]*")}
    tables = {f"table-segmentation.{suffix}" for suffix in ("csv", "md", "tex", "png")}
    assert set(written) == tables | {"claims.csv", "claims.md"}
    assert r"=50\% a\_b\textbar{}c" in written["table-segmentation.tex"].read_text("utf-8")
    assert r"| NA -\> =1\|2 |" in written["table-segmentation.md"].read_text("utf-8")
    assert pd.read_csv(written["claims.csv"]).verdict.tolist() == ["supported"]
    assert pd.read_csv(written["table-segmentation.csv"], index_col="method").difference["LFME"] == 5


def test_records_that_would_mislead_are_refused(made_up, tmp_path):
    good = made_up(score)
    for bad, message in [
        (pd.concat([good, good.assign(score=1.0)]), "repeats a run"),
        (good.drop(columns="score"), "is not a table of results"),
        (good.assign(unseen="maybe"), "is not a table of results"),
        (good[:0], "is not a table of results"),
    ]:
        text.write_csv(bad, tmp_path / "records.csv")
        with pytest.raises(DataError, match=message):
            records.read(tmp_path)
    with pytest.raises(DataError, match="mix data sets or settings"):
        summarise(good.assign(changes=good.variant.map({"color": "lr=1"}).fillna("")), TABLES["2"])
    with pytest.raises(DataError, match="no image runs"):
        summarise(good, TABLES["guidance"])
