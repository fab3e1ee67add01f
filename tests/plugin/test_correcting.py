"""The map tool, by mouse and keys, and what becomes of corrections."""

import shutil

import geopandas
import numpy as np
import pytest
import shapely

from plugin_results import NO, buildings

NAME = "Buildings in image"


@pytest.fixture
def found(qgis, image, large_encoder):
    (qgis.folder / "home").mkdir()
    (qgis.folder / "home/downloads").symlink_to(large_encoder.parent)
    qgis.open_image(image)
    qgis.click()
    assert qgis.click("Correct")["questions"] == []
    return rows(qgis)


def rows(qgis, name=NAME):
    features = qgis.features(name)
    return geopandas.GeoDataFrame(features, geometry=shapely.from_wkt([each["wkt"] for each in features]))


def spot(shape):
    return shape.representative_point().coords[0]


def at(table, shape):
    return table[table.intersects(shape.representative_point())]


def iou(a, b):
    return a.intersection(b).area / a.union(b).area


@pytest.fixture
def house(qgis, found):
    """One that stands alone, with the map on it."""
    alone = found[[sum(found.distance(shape) < 3) == 1 for shape in found.geometry]]
    shape = alone[alone.area.between(110, 260) & (alone.count_coordinates() == 5)].geometry.iloc[0]
    qgis.look_at(*shape.buffer(12).bounds)
    return shape


def test_a_roof_is_deleted_clicked_back_varied_and_undone_step_by_step(qgis, found, house):
    qgis.gesture("right", spot(house))
    assert len(rows(qgis)) == len(found) - 1
    assert qgis.gesture("left", spot(house)) == []
    [new] = at(rows(qgis), house).itertuples()
    assert iou(new.geometry, house) > 0.8
    assert (new.origin, new.size_class, new.area_m2) == ("drawn", "medium", pytest.approx(new.geometry.area, rel=0.002))
    assert qgis.get("Count") == f"{len(found)} in all"
    corner = np.array(house.exterior.coords[0]) * 0.7 + np.array(spot(house)) * 0.3
    qgis.gesture("shift", list(corner))
    assert not rows(qgis).contains(shapely.Point(corner)).any()
    before = list(rows(qgis).wkt)
    assert qgis.press("Tab") or list(rows(qgis).wkt) != before
    while qgis.undo():
        pass
    assert sorted(rows(qgis).wkt) == sorted(found.wkt)


def test_a_stroke_splits_and_merges_and_a_box_redraws(qgis, found, house):
    x, y = house.centroid.coords[0]
    qgis.gesture("right", (x - 1, y), (x + 1, y))
    parts = rows(qgis).query("origin == 'drawn'")
    assert list(parts.area_m2) == pytest.approx(list(parts.area), rel=0.002)
    assert (len(parts), parts.area.sum()) == (2, pytest.approx(house.area))
    qgis.gesture("right", *map(spot, parts.geometry))
    assert iou(at(rows(qgis), house).geometry.item(), house) > 0.99
    qgis.undo()
    qgis.gesture("left", house.bounds[:2], house.bounds[2:])
    assert len(rows(qgis)) == len(found)
    assert iou(at(rows(qgis), house).geometry.item(), house) > 0.8


def test_keys_act_on_what_is_under_the_pointer(qgis, found, house):
    wobbly = shapely.segmentize(house, 2)
    wobbly = shapely.Polygon(
        np.array(wobbly.exterior.coords[:-1])
        + np.random.default_rng(0).normal(0, 0.1, (len(wobbly.exterior.coords) - 1, 2))
    )
    qgis.reshape(NAME, int(at(found, house).id.item()), wobbly.buffer(-0.3, join_style="mitre").wkt)
    [edited] = at(rows(qgis), house).itertuples()
    assert (edited.origin, edited.area_m2) == ("drawn", pytest.approx(edited.geometry.area, rel=0.002))
    assert qgis.press("Q", spot(house)) == []
    assert at(rows(qgis), house).count_coordinates().item() == 5
    qgis.press("D", spot(house))
    assert at(rows(qgis), house).empty


def test_delete_takes_the_selected_building_and_never_one_off_the_map(qgis, found, house):
    qgis.click("Next")
    qgis.look_at(0, 0, 10, 10)
    assert "Select a building" in qgis.click("Delete")["messages"][0]
    qgis.look_at(*house.buffer(12).bounds)
    qgis.gesture("left", spot(house))
    qgis.click("Delete")
    assert set(found.wkt) - set(rows(qgis).wkt) == set(at(found, house).wkt)


@pytest.mark.parametrize("saved", [False, True])
def test_detecting_again_fills_in_around_corrections_and_checked_blocks(qgis, found, house, saved):
    x, y = house.centroid.coords[0]
    qgis.gesture("right", (x - 1, y), (x + 1, y))
    qgis.click("Suggest")
    block = shapely.box(*qgis.view())
    gone = found[~found.intersects(block) & ~found.intersects(house)].geometry.iloc[0]
    assert "Blocks to teach with: 1" in qgis.click("Check")["messages"][0]
    qgis.look_at(*gone.buffer(10).bounds)
    qgis.gesture("right", spot(gone))
    corrected = rows(qgis)
    assert {"accepted", "drawn", "detected"} == set(corrected.origin)
    if saved:
        qgis.save_edits(NAME)
    qgis.choose("Outlines", 1)
    step = qgis.click()
    again = rows(qgis, buildings(step)["name"])
    assert len(again) == len(corrected)
    assert f"there are {len(again)} buildings" in step["messages"][0]
    assert set(again.wkt) & set(corrected.wkt) >= set(corrected.wkt[corrected.origin != "detected"])
    assert at(again, gone).empty
    assert again.area.sum() == pytest.approx(again.union_all().area)


def test_each_result_has_its_own_colour(qgis, found):
    qgis.click()
    assert len({layer["colour"] for layer in qgis.layers()}) == 2


def test_the_other_corrections_work_without_the_download(qgis, image, tmp_path):
    qgis.open_image(shutil.copy(image, tmp_path / "other.tif"))
    shape = shapely.from_wkt(buildings(qgis.click())["shapes"][0])
    assert "156 MB" in qgis.click("Correct", NO)["questions"][0]
    qgis.gesture("right", spot(shape))
    assert at(rows(qgis), shape).empty
    assert "'Download a model'" in qgis.gesture("left", spot(shape))[0]
