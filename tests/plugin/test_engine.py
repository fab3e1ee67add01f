"""The plugin's child process and requests, against the real engine. They need no QGIS, and also run on Windows."""

import inspect
import json
import os
import sys
import time
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest
from plugin.engine import platforms, requests
from plugin.engine.child import Cancelled, Child, start_engine

import rooftrace
from commands import ROOT
from rooftrace import options
from rooftrace.cli.server import JOBS
from rooftrace.errors import Term
from strange_places import draw

DEFAULTS = requests.DetectionOptions(requests.Reading())


def patience(seconds=240):
    deadline = time.monotonic() + seconds
    return SimpleNamespace(isCanceled=lambda: time.monotonic() > deadline)


def answer(engine, request):
    engine.send(request.line())
    said = []
    for line in engine.lines(patience()):
        said.append(line)
        if line.startswith(('{"result"', '{"error"')):
            return json.loads(line)
    pytest.fail("\n".join(said))


@pytest.fixture
def engine(tmp_path):
    variables = {"PYTHONPATH": os.pathsep.join(map(str, (ROOT / "backend", ROOT / "training")))}
    with closing(start_engine(sys.executable, variables | {"ROOFTRACE_HOME": str(tmp_path / "home")})) as engine:
        yield engine


def test_an_engine_that_has_been_waiting_loads_its_libraries_and_detects(engine, village, tmp_path):
    """On Windows, that hangs if a thread is reading standard input."""
    assert answer(engine, requests.Status())["result"]["device"] == "cpu"
    output = tmp_path / "здания.gpkg"
    found = answer(engine, requests.Detect([str(village / "village.tif")], str(output), DEFAULTS))["result"]
    assert found["counts"]["buildings"] > 30
    assert rooftrace.evaluate(output, village / "truth.gpkg")["f1"] > 0.85


def test_real_imagery_becomes_footprints(engine, real_data, tmp_path):
    folder = real_data / "buildings/vegas/val"
    answer(engine, requests.Detect([str(folder)], str(tmp_path / "a.gpkg"), DEFAULTS))
    assert rooftrace.evaluate(tmp_path / "a.gpkg", folder / "buildings.gpkg")["f1"] > 0.8


def test_torch_loads_in_a_running_engine_and_teaches(engine, tmp_path):
    image, labels = map(str, draw(tmp_path, "moss", 3))
    answer(engine, requests.Status())
    request = requests.Teach("moss", [image], labels, requests.TeachingOptions(steps=20), requests.Reading())
    assert answer(engine, request)["result"]["buildings"] > 30


def test_an_error_names_its_option_as_a_term_and_leaves_the_engine_up(engine, village, tmp_path):
    wrong = requests.DetectionOptions(requests.Reading(bands=[1, 2, 9]))
    refusal = answer(engine, requests.Detect([str(village / "village.tif")], str(tmp_path / "a.gpkg"), wrong))
    assert {"term": "bands"} in refusal["error"]
    assert "result" in answer(engine, requests.Status())


def test_an_answer_is_heard_after_a_librarys_unfinished_line():
    program = "import os; os.write(2, b'noise'); from rooftrace.cli.server import serve; serve()"
    with closing(Child([sys.executable, "-c", program], {"PYTHONPATH": str(ROOT / "backend")})) as engine:
        assert "result" in answer(engine, requests.Status())


def test_the_engine_ends_with_its_input(engine):
    answer(engine, requests.Status())
    engine.process.stdin.close()
    assert engine.process.wait(60) == 0


def test_cancel_ends_a_silent_child():
    with closing(Child([sys.executable, "-c", "import time; time.sleep(600)"], {})) as child, pytest.raises(Cancelled):
        list(child.lines(patience(0.3)))
    assert child.process.poll() is not None


def test_a_child_gets_none_of_qgiss_libraries(monkeypatch, tmp_path):
    for name in ("PYTHONHOME", "PROJ_LIB", "GDAL_DATA", *(["PATH"] if sys.platform == "win32" else [])):
        monkeypatch.setenv(name, str(tmp_path / "OSGeo4W"))
    with closing(Child([sys.executable, "-c", "import os; print(*os.environ.values(), 'é')"], {})) as child:
        said = "".join(child.lines(patience()))
    assert said.endswith("é")
    assert "OSGeo4W" not in said


@pytest.mark.parametrize("request_type", requests.Request.__subclasses__())
def test_each_request_fits_its_job(request_type):
    parameters = dict(inspect.signature(JOBS[request_type.job]).parameters)
    parameters.pop("progress", None)
    sent = {field.name for field in fields(request_type)}
    assert {name for name, each in parameters.items() if each.default is each.empty} <= sent <= parameters.keys()


@pytest.mark.parametrize("name", ["Device", "Outlines", "Quality", "OnClash"])
def test_both_sides_have_the_same_choices(name):
    assert get_args(getattr(requests, name)) == get_args(getattr(options, name))


def test_the_plugin_words_every_term():
    wording = (ROOT / "plugin/engine/wording.py").read_text("utf-8")
    assert [term for term in Term if f'"{term}":' not in wording and f"{term}=" not in wording] == []


@pytest.mark.parametrize(
    ("cards", "build"),
    [
        ("581.29, 8.6, 12288", "cu132"),
        ("552.22, 8.6, 12288", "cu126"),
        ("581.29, 6.1, 8192", "cu126"),
        ("570.10, 12.0, 16384", None),
        ("470.256.02, 3.5, 2048", None),
        ("581.29, 12.0, 16384\n581.29, 6.1, 4096", "cu132"),
        ("581.29, 6.1, 11264\n581.29, 7.5, 4096", "cu126"),
        ("No devices were found", None),
    ],
)
def test_the_cuda_build_suits_the_largest_card(cards, build):
    assert platforms.cuda_build(cards) == build


@pytest.mark.parametrize(
    ("python", "qgis", "prefix"),
    [
        ("OSGeo4W/apps/Python/python.exe", "OSGeo4W/bin/qgis-bin.exe", "OSGeo4W/apps/Python"),
        ("QGIS.app/Contents/MacOS/bin/{}", "QGIS.app/Contents/MacOS/QGIS", "QGIS.app/Contents/Resources"),
        ("QGIS.app/Contents/MacOS/{}", "QGIS.app/Contents/MacOS/QGIS", "QGIS.app/Contents/Frameworks"),
    ],
)
def test_qgiss_python_is_found_and_told_its_home(tmp_path, monkeypatch, python, qgis, prefix):
    (python := tmp_path / python.format("python{}.{}".format(*sys.version_info))).parent.mkdir(parents=True)
    python.touch()
    monkeypatch.setattr(sys, "executable", str(tmp_path / qgis))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path / prefix))
    assert platforms.host_python() == python
    assert platforms.host_variables()["PYTHONHOME"] == str(tmp_path / prefix)


@pytest.mark.skipif(sys.platform != "win32", reason="measures torch's wheel for Windows")
def test_torchs_paths_stay_under_260_characters(monkeypatch):
    from importlib.metadata import files

    user = Path("C:/Users/twenty.letters.long1")
    monkeypatch.setenv("LOCALAPPDATA", str(user / "AppData/Local"))
    profile = user / "AppData/Roaming/QGIS/QGIS3/profiles" / ("a long name " * 8) / "rooftrace"
    packages = platforms.private_folder(profile) / "environment/Lib/site-packages"
    assert max(len(str(packages / file)) for file in files("torch")) < 240
