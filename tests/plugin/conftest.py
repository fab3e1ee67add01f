"""The built zip in real QGIS: the system's, and the one that ROOFTRACE_CONDA_QGIS names."""

import os
import shutil
import sys

import pytest

import rooftrace
from qgis_window import window
from tile_server import serving


@pytest.fixture(scope="session")
def system_qgis():
    if not (shutil.which("xvfb-run") and shutil.which("qgis")):
        pytest.skip("needs Xvfb and QGIS on the PATH")


@pytest.fixture(scope="session", params=["system", "conda"])
def _window(request, tmp_path_factory):
    conda = os.environ.get("ROOFTRACE_CONDA_QGIS") if request.param == "conda" else None
    if request.param == "system":
        request.getfixturevalue("system_qgis")
    elif not (conda and shutil.which("xvfb-run")):
        pytest.skip("needs Xvfb, and QGIS in the conda environment that ROOFTRACE_CONDA_QGIS names")
    with window(tmp_path_factory.mktemp("qgis"), conda, ROOFTRACE_PYTHON=sys.executable) as qgis:
        yield qgis


@pytest.fixture
def qgis(_window):
    """With an empty project, the panel's defaults, and nothing taught. Its engine runs in this environment."""
    _window.reset()
    shutil.rmtree(_window.folder / "home", ignore_errors=True)
    return _window


@pytest.fixture(scope="session")
def image(village, tmp_path_factory):
    return shutil.copy(village / "village.tif", tmp_path_factory.mktemp("image") / "село 1.tif")


@pytest.fixture(scope="session")
def expected(image):
    return rooftrace.detect(image)


@pytest.fixture
def server(image, tmp_path):
    """The address of a tile service and proxy, its requests, and the file that a hanging tile makes."""
    with serving(image, tmp_path / "slow") as (address, requests):
        yield address, requests, tmp_path / "slow"
