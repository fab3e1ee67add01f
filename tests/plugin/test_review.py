import pytest
import shapely

from plugin_results import VISIBLE, buildings

NAME = "Buildings in image"


@pytest.fixture
def found(qgis, image):
    qgis.open_image(image)
    return buildings(qgis.click())


def test_the_slider_filters_and_keeps_the_users_own_filter(qgis, found):
    qgis.set_filter(NAME, "area_m2 > 0")
    qgis.put("Confidence", "value", 90)
    assert len(qgis.layers()[0]["shapes"]) == sum(each >= 0.9 for each in found["confidences"]) < len(found["shapes"])
    qgis.put("Confidence", "value", 0)
    assert qgis.layers()[0]["filter"] == "area_m2 > 0"


def test_the_walk_starts_at_the_least_certain_and_shows_each_whole(qgis, found):
    shapes, visited = shapely.from_wkt(found["shapes"]), []
    for button in ("Next", "Keep", "Delete"):
        qgis.click(button)
        view = shapely.box(*qgis.view())
        centred = shapely.distance(shapely.centroid(shapely.envelope(shapes)), view.centroid).argmin()
        assert view.contains(shapes[centred])
        visited.append(found["confidences"][centred])
    assert visited == sorted(found["confidences"])[:3]


def test_the_walk_keeps_to_the_area_goes_back_and_counts(qgis, found):
    shapes = shapely.from_wkt(found["shapes"])
    area = shapely.box(*qgis.look_at(*shapes[0].buffer(40).bounds))
    qgis.choose("Area", VISIBLE)
    inside = sum(area.intersects(shape) and sure < 1 for shape, sure in zip(shapes, found["confidences"], strict=True))
    seen = [(qgis.get("Doubt"), qgis.view()) for button in ("Next", "Next", "Back") if qgis.click(button)]
    assert seen[0] == seen[2] != seen[1]
    assert seen[1][0].endswith(f" {inside - 2} left")
    assert 2 < inside < len(shapes)


def test_verdicts_are_edits_that_a_new_detection_takes_over(qgis, found):
    for button in ("Next", "Keep", "Delete", "Edit"):
        qgis.click(button)
    qgis.save_edits(NAME)
    qgis.click()
    layers = {layer["name"]: layer for layer in qgis.layers()}
    assert layers.keys() == {NAME, f"{NAME} (2)"}
    for layer in layers.values():
        assert sorted(layer["confidences"]) == [*sorted(found["confidences"])[2:], 1]
