"""The one record format: a row for each run and tested domain. docs/commands.md explains the columns."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from midar_lib import text
from midar_lib.errors import DataError
from midar_lib.experiments.tables import variant as named_variant

if TYPE_CHECKING:  # reading records must not cost an import of torch
    from midar_lib.data import Dataset
    from midar_lib.runs.run import Run

COLUMNS: dict[str, Any] = {
    **{"method": str, "source": str, "target": str, "seed": int},
    **dict.fromkeys(("accuracy", "miou", "macc", "score"), float),
    **{"tested": "Int64", "left_out": "Int64", "split": str, "unseen": "boolean"},
    **dict.fromkeys(("variant", "data", "kind", "preset", "changes", "chosen", "backbone"), str),
    "selected_on": str,
    **{"floor": float, "oracle": float, "epoch": "Int64", "seconds": float, "run": str},
}
TEXT = tuple(name for name, kind in COLUMNS.items() if kind is str)
ORACLE_SNAPSHOTS = 8
FROZEN = "frozen "  # before the name of a backbone that did not train


def of_run(
    run: "Run",
    data: "Dataset",
    domains: Sequence[str] = (),
    variant: str = "",
    with_oracle: bool = False,
) -> pd.DataFrame:
    """A row for each of these domains; by default, for every domain."""
    data = run.aligned(data)
    domains, history = domains or data.domains, run.history
    results = {domain: run.evaluate(data, domain) for domain in domains}
    if run.kind == "segmentation":  # pixels are counted on the sources' held-out masks
        counts = sum(results[name].confusion.sum(axis=1) for name in results if name in run.sources)
    else:
        counts = np.bincount(data.table.label[data.table.key.isin(run.seen["train"])])

    def floor(domain: str) -> float:
        """The score of always answering the sources' commonest class."""
        if not np.any(counts):
            return math.nan
        confusion = np.zeros_like(results[domain].confusion)
        confusion[:, np.argmax(counts)] = results[domain].confusion.sum(axis=1)
        return replace(results[domain], confusion=confusion).score(run.kind)

    def oracle(domain: str) -> float:
        """The score of choosing a checkpoint on the target itself, which no honest protocol can."""
        if not (with_oracle and run.settings.snapshots) or domain in run.sources:
            return math.nan
        epochs = history.epoch[history.validation.notna()].tolist()
        looked_at = set(epochs[:: -math.ceil(len(epochs) / ORACLE_SNAPSHOTS)]) - {run.chosen_epoch}
        return max(run.evaluate(data, domain, epoch).score(run.kind) for epoch in (None, *looked_at))

    rows = pd.DataFrame(
        {
            **{"method": run.name, "source": "+".join(run.sources), "target": domain, "seed": run.seed},
            **{"accuracy": result.accuracy, "miou": result.miou, "macc": result.macc},
            **{"score": result.score(run.kind), "tested": len(result.answers), "split": result.split},
            "left_out": result.left_out,
            **{"unseen": domain not in run.sources, "variant": variant or run.name, "data": data.name},
            **{"kind": run.kind, "preset": run.record.get("preset", ""), "changes": as_changes(run.changes)},
            **{
                "backbone": FROZEN * run.settings.frozen + run.settings.backbone,
                "selected_on": run.settings.select_on,
            },
            **{"floor": floor(domain), "oracle": oracle(domain), "epoch": run.chosen_epoch},
            **{"seconds": round(history.seconds.sum(), 1), "run": run.fingerprint},
        }
        for domain, result in results.items()
    )
    return rows if run.kind == "segmentation" else rows.drop(columns="miou")


def as_changes(settings: Mapping[str, Any]) -> str:
    """As `--set` takes them."""
    return shlex.join(f"{name}={value}" for name, value in sorted(settings.items()))


def settings_in(changes: str) -> dict[str, str]:
    return {name: value for name, _, value in (each.partition("=") for each in shlex.split(changes))}


def shared_changes(records: pd.DataFrame) -> str:
    """The settings that all of these records have."""
    each = [set(settings_in(changes).items()) for changes in records.changes.unique()]
    return as_changes(dict(set.intersection(*each)))


def join(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return distinguished(completed(pd.concat(parts, ignore_index=True))).round(4)


def distinguished(records: pd.DataFrame) -> pd.DataFrame:
    """Where one variant's rows differ in data or settings, each set-up becomes a variant of its own."""
    setups = [name for name in ("data", "preset", "changes") if name in records]
    records = records.reset_index(drop=True)
    names = records.variant.copy()
    for _, rows in records.groupby([name for name in ("kind", "variant") if name in records]):
        if setups and len(rows[setups].drop_duplicates()) > 1:
            described = [
                {name: row.get(name, "") for name in ("data", "preset")} | settings_in(row.get("changes", ""))
                for row in rows[setups].astype(object).fillna("").to_dict("records")
            ]
            same = set.intersection(*(set(each.items()) for each in described))
            own = [as_changes(dict(set(each.items()) - same)) for each in described]
            names[rows.index] = [
                f"{name} ({its or 'default'})" for name, its in zip(rows.variant, own, strict=True)
            ]
    return records.assign(variant=names)


def completed(table: pd.DataFrame) -> pd.DataFrame:
    """Every column, also for a table of the first release. Unknown cells stay empty."""
    table = table.copy()
    if "variant" not in table:  # the first release's results.csv
        on_pixels = "miou" in table
        table["variant"], table["score"] = table["method"], table["miou" if on_pixels else "accuracy"]
        table["kind"] = "segmentation" if on_pixels else ""
        pairs = zip(table["source"], table["target"], strict=True)
        table["unseen"] = [f"+{target}+" not in f"+{source}+" for source, target in pairs]
    if "method" not in table:  # its records.csv
        on_pixels = table["kind"] == "segmentation"
        table["method"] = [named_variant(name).method for name in table["variant"]]
        table["accuracy"], table["miou"] = table["score"].mask(on_pixels), table["score"].where(on_pixels)
    if table[["method", "source", "target", "seed", "score", "unseen"]].isna().any(axis=None) or table.empty:
        raise ValueError("rows or cells are missing")
    table = table.reindex(columns=list(dict.fromkeys([*COLUMNS, *table])))
    table = (
        table.astype(dict.fromkeys(TEXT, object))
        .fillna(dict.fromkeys(TEXT, ""))
        .astype(COLUMNS)
        .astype({"unseen": bool})
    )
    return table if table.miou.notna().any() else table.drop(columns="miou")


def read(*paths: str | Path) -> pd.DataFrame:
    """The records of some files, or of the folders that `midar run` or `midar reproduce` filled."""
    records = join([_read_one(Path(path)) for path in paths]).drop_duplicates(ignore_index=True)
    if len(twice := records[records.duplicated(["kind", "variant", "source", "target", "seed"])]):
        raise DataError(
            f"{', '.join(map(str, paths))} repeats a run: {twice.variant.iloc[0]} has two different results "
            f"for {twice.target.iloc[0]} with seed {twice.seed.iloc[0]}. Keep one of them."
        )
    return records


def _read_one(path: Path) -> pd.DataFrame:
    file = next((each for each in (path, path / "results.csv", path / "records.csv") if each.is_file()), None)
    if file is None:
        raise DataError(
            f"There are no results at {path}. Give the folder that --out filled, or its CSV file."
        )
    try:
        return completed(text.read_csv(file, TEXT))
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(
            f"{file} is not a table of results. Each row needs a method, source, target, seed and accuracy."
        ) from error


def teacher_weights(run: "Run") -> pd.DataFrame:
    """softmax(alpha) through training, a row for each epoch and teacher. Empty where there is no alpha."""
    history = run.history.set_index("epoch").filter(regex="^weight ")
    weights = history.rename(columns=lambda name: name.removeprefix("weight "))
    long = weights.melt(var_name="teacher", value_name="weight", ignore_index=False).reset_index()
    return long.assign(method=run.name, source="+".join(run.sources), seed=run.seed)


def curves(run: "Run") -> pd.DataFrame:
    """The training loss and the sources' validation score after each epoch."""
    named = {"method": run.name, "source": "+".join(run.sources), "seed": run.seed, "run": run.fingerprint}
    return run.history[["step", "loss", "validation"]].assign(**named)
