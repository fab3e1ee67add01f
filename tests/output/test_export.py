import csv
import json
import shutil
from collections import Counter
from datetime import date
from xml.etree import ElementTree

import geopandas
import numpy as np
import pytest
import shapely

import commands
import rooftrace
from rooftrace.imagery.synthetic import CRS

TEXTS = ["=cmd|' /C calc'!A0", "+SUM(A1)", "@x", "-2+3", "\t=1", "-5", "http://example.invalid", 'Жук; "a",\nb', "007"]


def layer(shapes, **fields):
    return geopandas.GeoDataFrame(fields, geometry=geopandas.GeoSeries(shapes).translate(5e5, 3e5).values, crs=CRS)


@pytest.fixture(scope="module")
def found(village):
    found = rooftrace.detect(village / "village.tif")
    found.loc[0, "geometry"] -= found.representative_point()[0].buffer(1.5, cap_style="square")
    return found


def parsed(path):
    root = ElementTree.parse(path).getroot()
    ways = {way.get("id"): [node.get("ref") for node in way.iter("nd")] for way in root.iter("way")}
    return root, ways


def test_an_osm_file_is_new_clean_and_not_for_a_bulk_upload(found, tmp_path):
    summary = rooftrace.export(found, path := tmp_path / "new.osm")
    root, ways = parsed(path)
    assert root.get("upload") == "false"
    assert all(int(element.get("id")) < 0 for element in root)
    assert {(tag.get("k"), tag.get("v")) for tag in root.iter("tag")} == {("building", "yes"), ("type", "multipolygon")}
    assert len({(node.get("lat"), node.get("lon")) for node in root.iter("node")}) == len(root.findall("node"))
    assert all(nodes[0] == nodes[-1] and len(set(nodes)) == len(nodes) - 1 for nodes in ways.values())
    assert len(root.findall("relation")) == (found.count_interior_rings() > 0).sum() > 0
    back = geopandas.read_file(path, layer="multipolygons", USE_CUSTOM_INDEXING="NO")
    assert len(back) == summary["buildings"] == len(found)
    assert shapely.coverage_is_valid(back.geometry.to_numpy())
    assert rooftrace.evaluate(path, found)["matched_iou"] > 0.99


@pytest.mark.skipif(not shutil.which("osmium"), reason="needs osmium")
def test_osmium_accepts_it_and_its_pbf_is_read_back(found, tmp_path):
    rooftrace.export(found, path := tmp_path / "new.osm")
    commands.succeed("osmium", "check-refs", "--check-relations", path)
    commands.succeed("osmium", "export", "--stop-on-error", "-o", tmp_path / "areas.geojson", path)
    commands.succeed("osmium", "renumber", "-o", tmp_path / "a.osm.pbf", path)
    assert rooftrace.evaluate(tmp_path / "a.osm.pbf", found)["f1"] == 1


def test_walls_are_shared_and_no_way_crosses_or_doubles_another(tmp_path):
    court = shapely.box(40, 0, 70, 30).difference(filling := shapely.box(50, 10, 60, 20))
    shapes = [shapely.box(0, 0, 10, 10), shapely.box(10.02, 2, 18, 8), shapely.box(17, 0, 30, 10), court, filling]
    rooftrace.export(layer([*shapes, shapes[0]]), path := tmp_path / "a.osm")
    root, ways = parsed(path)
    assert len(ways) == len({frozenset(nodes) for nodes in ways.values()}) == 5
    assert sum(count > 1 for count in Counter(node for nodes in ways.values() for node in nodes[1:]).values()) == 4
    assert [member.get("role") for member in root.iter("member")] == ["outer", "inner"]


def test_known_buildings_are_left_out_although_they_lie_aside(found, tmp_path):
    found.to_file(tmp_path / "found.gpkg")
    known = found[found.index % 3 > 0]
    known.translate(-4, 3).to_crs(4326).to_file(tmp_path / "known.geojson")
    arguments = (tmp_path / "found.gpkg", "-o", tmp_path / "new.fgb", "--except", tmp_path / "known.geojson", "--json")
    summary = json.loads(commands.rooftrace("export", *arguments).stdout)
    assert sorted(geopandas.read_file(tmp_path / "new.fgb").area_m2) == sorted(found.area_m2[::3])
    assert summary["known"] == len(known)
    assert (summary["offset"]["east_m"], summary["offset"]["north_m"]) == pytest.approx((4, -3), abs=0.3)
    with pytest.raises(rooftrace.RooftraceError, match="lies near"):
        rooftrace.export(found, tmp_path / "b.osm", known=known.translate(1e5, 0))


@pytest.fixture
def table():
    corners = np.arange(len(TEXTS)) * 20
    fields = {"=name": TEXTS, "key": 2**60 + corners, "built": date(1931, 5, 2), "Latitude": "north"}
    return layer(shapely.box(corners, 0, corners + 9, 9), **fields)


def test_text_stays_text_in_excel(table, tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    rooftrace.export(table, tmp_path / "a.xlsx")
    header, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx").active.rows
    assert [cell.value for cell in header] == ["=name", "key", "built", "Latitude", "longitude", "latitude_1"]
    assert [row[0].value for row in rows] == TEXTS
    assert {cell.data_type for row in (header, *rows) for cell in row[:4]} == {"s"}
    assert [cell.value for cell in rows[1][1:3]] == [str(2**60 + 20), "1931-05-02"]
    assert table.to_crs(4326).geometry[1].contains(shapely.Point(rows[1][4].value, rows[1][5].value))


def test_text_stays_text_in_a_csv_file(table, tmp_path):
    rooftrace.export(table, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        first = [row[0] for row in csv.reader(file)]
    assert first == ["'=name", *(f"'{text}" for text in TEXTS[:5]), *TEXTS[5:]]


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "fgb", "shp", "parquet"])
def test_any_shapes_and_fields_survive_any_format(tmp_path, suffix):
    pair = shapely.MultiPolygon([shapely.box(20, 0, 29, 9), shapely.box(40, 0, 49, 9)])
    rows = layer([shapely.box(0, 0, 9, 9), pair], name=["Жук", None], floors=[2.5, None])
    rooftrace.export(rows, path := tmp_path / f"a.{suffix}")
    back = (
        (geopandas.read_parquet if suffix == "parquet" else geopandas.read_file)(path).to_crs(CRS).sort_values("floors")
    )
    assert list(back.area) == pytest.approx([81, 162])
    assert (back.name.iloc[0], back.floors.isna().sum()) == ("Жук", 1)


def test_an_export_replaces_nothing_unasked(table, tmp_path):
    table.to_file(source := tmp_path / "a.geojson")
    assert "inputs" in commands.refusal("export", source, "-o", source, "--overwrite")
    (path := tmp_path / "a.osm").write_text("mine")
    assert "already exists" in commands.refusal("export", source, "-o", path)
    assert ".osm" in commands.refusal("export", source, "-o", tmp_path / "a.doc")
    assert rooftrace.export(table[:0], path, overwrite=True)["buildings"] == 0
