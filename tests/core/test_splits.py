import pandas as pd
import pytest

from midar_lib import DataError
from midar_lib.data import Dataset


def filmed_on(days, given=None):
    """Three rooms, each filmed twice on every day."""
    rows = [
        {"domain": room, "label": take, "named": day, "group": room + day, "content": f"{room}{day}{take}"}
        | {"split": (given or {}).get((room, day), ""), "origin": f"{room}/{day}"}
        for room in "abc"
        for day in days
        for take in range(2)
    ]
    return Dataset("rooms", "video", ("x", "y"), pd.DataFrame(rows), None)


def days_in(data, part, seed):
    return [set(data.split(room, part, seed, "ab").table.named) for room in "ab"]


@pytest.mark.parametrize("days", ["12", "123456789"])
@pytest.mark.parametrize("seed", range(4))
def test_a_group_in_two_sources_stays_on_one_side(days, seed):
    training, validation = (days_in(filmed_on(days), part, seed) for part in ("train", "val"))
    assert validation[0] == validation[1] == set(days) - training[0] == set(days) - training[1]
    assert len(validation[0]) == (len(days) + 4) // 5


def test_a_given_split_carries_over_to_the_other_source_and_may_not_contradict_it():
    assert days_in(filmed_on("1234", {("b", "3"): "val"}), "val", 0) == [{"3"}, {"3"}]
    with pytest.raises(DataError, match="a/1 and b/1"):
        days_in(filmed_on("1234", {("a", "1"): "val", ("b", "2"): "val"}), "val", 0)
