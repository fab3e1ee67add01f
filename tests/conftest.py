import os
from pathlib import Path

import platformdirs
import pytest

import hub_server
import rooftrace
from rooftrace.imagery.synthetic import draw_village

os.environ["OMP_NUM_THREADS"] = "1"  # The tests run side by side, and torch's threads spin while they wait.
SLOWEST = {"test_teaching", "test_offline", "test_set_up", "test_regions"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share their fixtures, so they run in one process. So do all that share a window of QGIS.

    The slowest go first, so that the processes end together.
    """
    items.sort(key=lambda item: item.path.stem not in SLOWEST)
    for item in items:
        window = getattr(item, "callspec", None) and item.callspec.params.get("_window")
        item.add_marker(pytest.mark.xdist_group(window or item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _never_the_developers_own_models(tmp_path_factory):
    os.environ["ROOFTRACE_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def large_encoder():
    """The real download, with that for clicks beside it. They are kept between runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROOFTRACE_HOME", platformdirs.user_cache_dir("rooftrace-tests"))
        rooftrace.download("clicks")
        return rooftrace.download("best")


@pytest.fixture
def downloaded(large_encoder):
    """The home has both downloads."""
    (link := Path(os.environ["ROOFTRACE_HOME"], "downloads")).parent.mkdir(exist_ok=True)
    link.symlink_to(large_encoder.parent)
    yield
    link.unlink()


@pytest.fixture
def hub(large_encoder):
    with hub_server.serving(large_encoder) as hub:
        yield hub


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOFTRACE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("ROOFTRACE_DATA"):
        pytest.skip("needs real imagery: set ROOFTRACE_DATA")
    return Path(os.environ["ROOFTRACE_DATA"]).resolve()


@pytest.fixture(scope="session")
def village(tmp_path_factory):
    """A folder with a small synthetic scene, `village.tif`, and its footprints, `truth.gpkg`."""
    folder = tmp_path_factory.mktemp("village")
    draw_village(seed=2, size_px=768).save(folder / "village.tif", folder / "truth.gpkg")
    return folder
