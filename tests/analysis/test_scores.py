import json

import geopandas
import pytest
import shapely

import commands
import rooftrace


def layer(*shapes):
    return geopandas.GeoDataFrame(geometry=list(shapes), crs=32631)


def house(x, width=10):
    return shapely.box(500_000 + x, 0, 500_000 + x + width, 10)


def test_scores_by_hand():
    truth = layer(house(0), house(20), house(40), house(60, width=3))
    detected = layer(house(0), house(22), house(46))  # IoU 1, 2/3 and 1/4.
    assert rooftrace.evaluate(detected.to_crs(4326), truth) == {
        "f1": 0.571, "precision": 0.667, "recall": 0.5, "iou": 0.537, "matched_iou": 0.833,
        "f1_small": 0, "f1_medium": 0.667, "f1_large": None, "matched": 2, "detected": 3, "truth": 4,
    }  # fmt: skip


def test_a_building_is_matched_only_once():
    assert rooftrace.evaluate(layer(house(0), house(1)), layer(house(0)))["matched"] == 1


def test_only_the_area_counts():
    scores = rooftrace.evaluate(layer(house(0), house(90)), layer(house(0), house(50)), area=layer(house(-5, width=30)))
    assert (scores["f1"], scores["truth"]) == (1, 1)


def test_layers_as_they_come(tmp_path):
    x = 500_000
    bow_tie = shapely.Polygon([(x + 40, 0), (x + 50, 10), (x + 50, 0), (x + 40, 10)])
    messy = [shapely.force_3d(house(0), 7), shapely.MultiPolygon([house(20)]), bow_tie, None, shapely.Point(x, 0)]
    layer(*messy).to_crs(4326).to_file(path := tmp_path / "messy.geojson")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    layer(house(0), house(20)).to_file(tmp_path / "found.shp")
    done = commands.rooftrace("evaluate", tmp_path / "found.shp", path, "--json")
    scores = json.loads(done.stdout)
    assert "1 of the 5 features" in done.stderr
    assert (scores["matched"], scores["truth"]) == (2, 3)


def test_metres_in_a_geojson_file_are_explained(tmp_path):
    (tmp_path / "metres.geojson").write_text(shapely.to_geojson(house(0)))
    with pytest.raises(rooftrace.RooftraceError, match=r"metres\.geojson are not degrees"):
        rooftrace.evaluate(layer(house(0)), tmp_path / "metres.geojson")


def test_layers_of_different_places_are_pointed_out(caplog):
    rooftrace.evaluate(layer(house(20)), layer(house(0), house(40)))
    assert not caplog.text
    assert rooftrace.evaluate(layer(house(0)), layer(house(9000)))["f1"] == 0
    assert "do not overlap" in caplog.text


def test_the_comparison_layer_marks_matched_new_and_missing_buildings(village, tmp_path):
    truth = geopandas.read_file(village / "truth.gpkg")
    truth[3:].to_file(tmp_path / "found.gpkg")
    truth[:-2].to_crs(4326).to_file(tmp_path / "reference.geojson")
    commands.rooftrace("evaluate", tmp_path / "found.gpkg", tmp_path / "reference.geojson", "-o", tmp_path / "a.gpkg")
    layer = geopandas.read_file(tmp_path / "a.gpkg", layer="comparison")
    assert layer.status.value_counts().to_dict() == {"matched": len(truth) - 5, "missing": 3, "new": 2}
    assert rooftrace.evaluate(layer[layer.status == "missing"], truth[:3])["matched_iou"] == 1
