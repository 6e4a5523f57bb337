import pytest

from midar_lib.data.toy import toy_kitchens


@pytest.fixture(scope="session")
def tiny():
    return toy_kitchens(per_class=(2, 1, 1))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test starts with no stored runs, on the CPU, where training is repeatable."""
    monkeypatch.setenv("MIDAR_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MIDAR_DEVICE", "cpu")
    return tmp_path / "home"
