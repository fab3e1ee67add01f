"""An output replaces only what the user gave up."""

import shutil
import sqlite3
from contextlib import closing

import geopandas
import pyogrio
import pytest

import commands
import rooftrace
from raster_files import pixels, vrt, write
from rooftrace.options import Options
from rooftrace.output.layers import VectorOutput
from rooftrace.pipeline.detection import Detection
from rooftrace.pipeline.writing import Destinations, write_detection


def detect(village, to, meanwhile=lambda: None):
    write_detection(Detection([village / "village.tif"], Options()), to, lambda done, _: done == 1 and meanwhile())


def layers(path):
    return {name: pyogrio.read_info(path, name)["features"] for name, _ in pyogrio.list_layers(path)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def mine(village):
    return geopandas.read_file(village / "truth.gpkg")[:3]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["a.shp", "a.dbf", "a.png", "a.tif"])
def test_a_file_that_appears_during_a_run_stays_and_so_does_the_result(village, tmp_path, name, overwrite):
    to = Destinations(tmp_path / "a.shp", tmp_path / "a.tif", tmp_path / "a.png", overwrite)
    spare = f"a-2{name[1:].replace('dbf', 'shp')}"
    with pytest.raises(rooftrace.RooftraceError, match=f"meanwhile.*{spare}"):
        detect(village, to, lambda: (tmp_path / name).write_text("mine"))
    assert (tmp_path / name).read_text() == "mine"
    assert len(geopandas.read_file(tmp_path / (spare if spare.endswith("shp") else "a.shp"))) > 30
    assert all(list(tmp_path.glob(f"a*{suffix}")) for suffix in (".tif", ".png"))


@pytest.mark.parametrize("existed", [False, True])
def test_a_layer_that_is_saved_into_the_geopackage_during_a_run_stays(village, tmp_path, mine, existed):
    path = tmp_path / "a.gpkg"
    if existed:
        mine.to_file(path, layer="old")
    detect(village, Destinations(path), lambda: mine.to_file(path, layer="notes"))
    assert layers(path).keys() == {"notes", "buildings"} | ({"old"} if existed else set())


def test_so_does_one_that_is_saved_at_the_last_moment(village, tmp_path, mine, monkeypatch):
    mine.to_file(path := tmp_path / "a.gpkg", layer="old")
    write_layer, saves = VectorOutput._write, ["notes"]

    def beside_a_save(*arguments):
        write_layer(*arguments)
        if saves:
            mine.to_file(path, layer=saves.pop())

    monkeypatch.setattr(VectorOutput, "_write", beside_a_save)
    detect(village, Destinations(path))
    assert layers(path).keys() == {"old", "notes", "buildings"}


def test_a_layer_of_the_same_name_that_appears_is_not_replaced(village, tmp_path, mine):
    with pytest.raises(rooftrace.RooftraceError, match=r"a-2\.gpkg"):
        detect(village, Destinations(tmp_path / "a.gpkg"), lambda: mine.to_file(tmp_path / "a.gpkg", layer="buildings"))
    assert layers(tmp_path / "a.gpkg") == {"buildings": 3}
    assert layers(tmp_path / "a-2.gpkg")["buildings"] > 30


def test_what_an_earlier_file_left_behind_does_not_spoil_the_new_one(village, tmp_path, mine):
    mine.to_file(old := tmp_path / "old.gpkg", layer="buildings")
    with closing(sqlite3.connect(old)) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        shutil.copy(tmp_path / "old.gpkg-wal", tmp_path / "a.gpkg-wal")
    write(tmp_path / "a.tif.ovr", pixels(village / "village.tif")[:1, :9, :9])
    detect(village, Destinations(tmp_path / "a.gpkg", tmp_path / "a.tif"))
    assert layers(tmp_path / "a.gpkg")["buildings"] > 30
    assert not (tmp_path / "a.tif.ovr").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "detect sheet.png -o sheet.shp",
        "detect tile.tif -o sheet.shp",
        "detect tile.tif --area area.shp -o area.shp",
        "detect tile.tif --area town.gpkg -o town.gpkg",
        "detect sheet.png -o a.gpkg --preview ./sheet.png",
        "detect outer.vrt -o a.gpkg --probability tile.tif",
        "evaluate town.gpkg area.shp -o area.shp",
    ],
)
def test_no_output_lands_on_an_input_or_on_another_files_parts(village, tmp_path, mine, arguments):
    rgb = pixels(village / "village.tif")
    write(tmp_path / "sheet.png", rgb, crs=None, driver="PNG", worldfile="YES")
    (tmp_path / "sheet.prj").write_text(mine.crs.to_wkt("WKT1_ESRI"))
    (tmp_path / "inner.vrt").write_text(vrt(write(tmp_path / "tile.tif", rgb), 768, 1), "utf-8")
    (tmp_path / "outer.vrt").write_text(vrt(tmp_path / "inner.vrt", 768, 1), "utf-8")
    mine.to_file(tmp_path / "area.shp")
    mine.to_file(tmp_path / "town.gpkg", layer="Buildings")
    before = contents(tmp_path)
    assert "Choose another name" in commands.refusal(*arguments.split(), "--overwrite", cwd=tmp_path)
    assert contents(tmp_path) == before


def test_a_geopackage_may_hold_both_the_area_and_the_result(village, tmp_path, mine):
    mine.to_file(path := tmp_path / "town.gpkg", layer="area")
    commands.rooftrace("detect", village / "village.tif", "--area", path, "-o", path)
    assert layers(path).keys() == {"area", "buildings"}


def test_a_shapefile_in_capitals(village, tmp_path):
    for _ in range(2):
        detect(village, Destinations(tmp_path / "UP.SHP", overwrite=True))
    assert contents(tmp_path).keys() == {"UP.SHP", "UP.SHX", "UP.DBF", "UP.PRJ", "UP.CPG"}
    assert rooftrace.evaluate(tmp_path / "UP.SHP", village / "truth.gpkg")["f1"] > 0.85
