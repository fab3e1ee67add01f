import os
from pathlib import Path

import pytest

from rooftrace.synthetic import draw_village

os.environ["OMP_NUM_THREADS"] = "1"  # The tests run side by side, and torch's threads spin while they wait.


@pytest.fixture(scope="session", autouse=True)
def _never_the_developers_own_models(tmp_path_factory):
    os.environ["ROOFTRACE_HOME"] = str(tmp_path_factory.mktemp("home"))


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
