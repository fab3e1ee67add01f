import geopandas
import numpy as np
import pytest
import shapely

import commands
import rooftrace
from rooftrace.imagery.synthetic import CRS, draw_village
from strange_places import draw


def iou(a, b):
    return shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))


def some(labels, count=10):
    """Close together, so that they need few views."""
    truth = geopandas.read_file(labels)
    return truth.iloc[np.sort(np.argsort(truth.distance(truth.union_all().centroid))[:count])].reset_index(drop=True)


def test_address_points_get_their_roofs_and_keep_their_fields(village, downloaded, tmp_path):
    truth = some(village / "truth.gpkg")
    points = [*truth.representative_point(), truth.representative_point()[0], shapely.Point(501_000, 300_000)]
    marks = geopandas.GeoDataFrame({"address": [f"No. {n}" for n in range(12)]}, geometry=points, crs=CRS)
    marks.to_crs(4326).to_file(tmp_path / "addresses.geojson")
    done = commands.rooftrace(
        "outline", village / "village.tif", "--at", tmp_path / "addresses.geojson", "-o", tmp_path / "a.gpkg"
    )
    found = geopandas.read_file(tmp_path / "a.gpkg", layer="buildings")
    assert list(found.address) == list(marks.address[:11])
    assert (iou(found.geometry[:10].to_numpy(), truth.geometry.to_numpy()) > 0.7).sum() >= 9
    assert found.geometry[10] == found.geometry[0]
    assert shapely.coverage_is_valid(found.geometry[:10].to_numpy())
    assert "1 of the 12 rows" in done.stderr


def test_boxes_find_the_roofs_that_the_detector_cannot_see(downloaded, tmp_path):
    image, labels = draw(tmp_path, "moss", 3)
    truth = some(labels, 6)
    found = rooftrace.outline(image, truth.envelope)
    assert np.median(iou(found.geometry.to_numpy(), truth.geometry.to_numpy())) > 0.75


def test_a_hall_that_is_larger_than_a_view_comes_whole(downloaded, tmp_path):
    draw_village(1, 768, hall_m=120).save(tmp_path / "a.tif", tmp_path / "a.gpkg")
    hall = geopandas.read_file(tmp_path / "a.gpkg").geometry[0]
    assert iou(rooftrace.outline(tmp_path / "a.tif", hall.centroid).geometry[0], hall) > 0.85


def test_marks_elsewhere_are_refused(village, downloaded):
    with pytest.raises(rooftrace.RooftraceError, match="Nothing in"):
        rooftrace.outline(village / "village.tif", geopandas.GeoSeries([shapely.Point(10, 50)], crs=4326))


def test_a_missing_download_is_named(village, own_home, tmp_path):
    said = commands.refusal(
        "outline", village / "village.tif", "--at", village / "truth.gpkg", "-o", tmp_path / "a.gpkg"
    )
    assert "156 MB" in said
    assert "rooftrace download clicks" in said
