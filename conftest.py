"""Set-up shared by the tests and the lessons, whichever folder pytest starts in."""

import shutil
import tempfile
from pathlib import Path

import pytest

collect_ignore = ["notebooks/assignments"]  # a handout fails until a student has filled it in


def pytest_configure(config):
    if hasattr(config.option, "nbval_sanitize_with"):
        config.option.nbval_sanitize_with = str(Path(__file__).parent / "tests" / "nbval_sanitize.cfg")
        config.option.nbval_current_env = not config.option.nbval_kernel_name

    if hasattr(config, "workerinput"):  # one of several workers, which inherits what is set below
        return

    # The session starts without stored runs, and leaves the reader's alone. Its lessons share theirs.
    home = tempfile.TemporaryDirectory(prefix="midar-tests-", ignore_cleanup_errors=True)
    environment = pytest.MonkeyPatch()
    environment.setenv("MIDAR_HOME", home.name)
    for limit in ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"):  # as in training/fast/process.py
        environment.setenv(limit, str(2**31 - 1))
    if getattr(config.option, "numprocesses", None):  # each worker has a core
        environment.setenv("OMP_NUM_THREADS", "1")
    config.add_cleanup(home.cleanup)
    config.add_cleanup(environment.undo)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    with playwright.sync_playwright() as driver:
        bundled = driver.chromium.executable_path
        executable = bundled if Path(bundled).exists() else shutil.which("chromium")
        if not executable:
            pytest.skip("no Chromium: run `playwright install chromium`")
        browser = driver.chromium.launch(executable_path=executable)
        yield browser
        browser.close()
