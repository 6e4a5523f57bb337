import pytest


@pytest.fixture(autouse=True)
def prepared(tmp_path_factory, monkeypatch):
    """Each test prepares into an empty folder of its own."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MIDAR_HOME", str(home))
    monkeypatch.delenv("MIDAR_EPIC_SPLITS", raising=False)
    return home / "data" / "prepared"
