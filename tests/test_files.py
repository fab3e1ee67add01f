"""Replacing files. Some of it matters only on Windows."""

import os
import stat
import sys
import tempfile
from pathlib import Path

import pytest

import commands
import rooftrace
from rooftrace.files import check_writable, replacing
from rooftrace.options import Options, no_progress
from rooftrace.pipeline.detection import Detection
from rooftrace.pipeline.writing import Destinations, write_detection

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks the files that are open")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_draft_lies_in_an_ordinary_folder(tmp_path):
    """On Windows, a file keeps the ACL of the folder that it was made in, and mode 700 shuts all others out."""
    (ordinary := tmp_path / "ordinary").mkdir()
    with replacing(tmp_path / "a") as draft:
        assert stat.S_IMODE(draft.parent.stat().st_mode) == stat.S_IMODE(ordinary.stat().st_mode)
        draft.touch()


def test_a_folder_that_refuses_is_tried_once(tmp_path, monkeypatch):
    """As under an ACL, of which `os.access` knows nothing."""
    tries = []

    def refuse(*arguments, **options):
        tries.append(arguments)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(tempfile, "TMP_MAX", 5)
    for name in ("mkdir", "open"):
        monkeypatch.setattr(os, name, refuse)
    with pytest.raises(rooftrace.RooftraceError, match="Access is denied"):
        check_writable(tmp_path / "a.gpkg")
    assert len(tries) == 1


def test_a_new_shapefile_takes_the_old_ones_sidecars_away(village, tmp_path):
    for suffix in (".shp", ".qix", ".qml"):
        Path(tmp_path, "a").with_suffix(suffix).write_text("old")
    commands.rooftrace("detect", village / "village.tif", "-o", tmp_path / "a.shp", "--overwrite")
    assert contents(tmp_path).keys() == {"a.shp", "a.shx", "a.dbf", "a.prj", "a.cpg", "a.qml"}


@on_windows
@pytest.mark.parametrize("opened", ["before", "meanwhile"])
@pytest.mark.parametrize("name", ["a.shp", "a.dbf"])
def test_a_shapefile_that_is_open_stays_whole_and_the_cause_is_named(village, tmp_path, name, opened):
    def detect(progress):
        to = Destinations(tmp_path / "a.shp", overwrite=True)
        write_detection(Detection([village / "village.tif"], Options(outlines="traced")), to, progress)

    commands.rooftrace("detect", village / "village.tif", "-o", tmp_path / "a.shp")
    before = contents(tmp_path)
    held = [(tmp_path / name).open("rb")] if opened == "before" else []
    with pytest.raises(rooftrace.RooftraceError, match=f"{name} is open in another program"):
        detect(lambda done, total: held.append((tmp_path / name).open("rb")))
    assert len(held) == 1 or opened == "meanwhile"
    for file in held:
        file.close()
    assert contents(tmp_path) == before
    detect(no_progress)
    assert contents(tmp_path)["a.shp"] != before["a.shp"]
