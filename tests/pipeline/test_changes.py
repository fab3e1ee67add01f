import csv
import json

import cv2
import geopandas
import numpy as np
import pandas
import pyogrio
import pytest
import shapely
from rasterio.features import rasterize

import commands
import rooftrace
from raster_files import pixels, write
from rooftrace.imagery.synthetic import CRS, TRANSFORM


@pytest.fixture(scope="module")
def truth(village):
    return geopandas.read_file(village / "truth.gpkg").geometry


@pytest.fixture(scope="module")
def houses(truth):
    """The numbers of large, plain ones that stand alone."""
    alone = truth.map(lambda shape: sum(truth.distance(shape) < 3) == 1)
    return list(truth.index[alone & truth.area.between(110, 260) & (truth.count_coordinates() == 5)])


def free_plot(truth, side_m=10):
    left, bottom, right, top = truth.total_bounds
    free = shapely.box(left, bottom, right, top).difference(truth.union_all().buffer(6))
    return shapely.get_point(shapely.maximum_inscribed_circle(free), 0).buffer(side_m / 2, cap_style="square")


def halves(house):
    a, b, c, d = np.array(house.exterior.coords[:4])
    if np.hypot(*(a - b)) < np.hypot(*(b - c)):
        a, b, c, d = b, c, d, a
    return shapely.Polygon([a, (a + b) / 2, (c + d) / 2, d]), shapely.Polygon([(a + b) / 2, b, c, (c + d) / 2])


@pytest.fixture(scope="module")
def register(truth, houses):
    """5 m off, with what each row should be called."""
    missing, halved, divided = houses[:3]
    rows = [(shape, "unchanged") for shape in truth.drop(houses[:3])]
    rows += [(halves(truth[halved])[0], "extended"), *((part, "unchanged") for part in halves(truth[divided]))]
    rows += [
        (free_plot(truth), "gone"),
        (shapely.affinity.translate(truth[missing], 700, 0), "unsure"),
        (None, "unsure"),
    ]
    shapes, wanted = zip(*rows, strict=True)
    keys = pandas.array([None, *range(2**60 + 1, 2**60 + len(rows))], "Int64")
    table = geopandas.GeoDataFrame({"key": keys, "Status": wanted, "owner": "=1+1"}, geometry=list(shapes), crs=CRS)
    return table.set_geometry(table.translate(3, -4)).to_crs(4326)


def test_a_register_keeps_its_rows_whole_and_learns_what_became_of_each(village, register, truth, houses, tmp_path):
    register.to_file(tmp_path / "register.gpkg")
    done = commands.rooftrace(
        "changes", tmp_path / "register.gpkg", village / "village.tif", "-o", tmp_path / "a.gpkg", "--json"
    )
    summary, found = json.loads(done.stdout.splitlines()[-1]), geopandas.read_file(tmp_path / "a.gpkg", layer="changes")
    rows, others = found[: len(register)], found[len(register) :]
    assert list(rows.status[-7:]) == list(register.Status[-7:])
    assert (rows.status == register.Status).mean() > 0.95
    assert list(rows.geometry) == list(register.geometry)
    assert list(rows.Status_before) == list(register.Status)
    assert pyogrio.read_arrow(tmp_path / "a.gpkg")[1]["key"].to_pylist()[:3] == [None, 2**60 + 1, 2**60 + 2]
    assert rows.change_m2[rows.Status_before == "extended"].item() == pytest.approx(truth[houses[1]].area / 2, rel=0.25)
    [new] = others[others.status == "new"].to_crs(CRS).geometry
    assert new.intersection(truth[houses[0]]).area > 0.8 * new.area
    assert (summary["offset"]["east_m"], summary["offset"]["north_m"]) == pytest.approx((-3, 4), abs=0.5)
    assert summary["counts"] == dict.fromkeys(summary["counts"], 0) | found.status.value_counts().to_dict()


def test_the_sides_may_be_swapped(village, register):
    found = rooftrace.changes(village / "village.tif", register)
    assert list(found.status[len(register) - 6 : len(register) - 2]) == ["reduced", "unchanged", "unchanged", "new"]
    assert found.attrs["counts"]["gone"] == 1
    assert found.attrs["offset"]["east_m"] == pytest.approx(3, abs=0.5)


def test_two_layers_are_compared_and_an_area_cuts_no_shape(register, truth):
    later = geopandas.GeoDataFrame({"key": "text", "year": 2026}, index=truth.index, geometry=truth)
    found = rooftrace.changes(register, later)
    assert list(found.status) == [*register.Status, "new"]
    assert (found.key_after.iloc[-1], found.year.iloc[-1], found.key[1]) == ("text", 2026, 2**60 + 1)
    area = geopandas.GeoSeries([register.geometry[0].representative_point().buffer(1e-6)], crs=4326)
    assert list(rooftrace.changes(register, later, area=area).geometry) == [register.geometry[0]]


def razed(bands, house):
    mask = rasterize([house.buffer(3)], bands.shape[1:], transform=TRANSFORM, dtype="uint8")
    ground = cv2.inpaint(np.ascontiguousarray(bands.transpose(1, 2, 0)), mask, 3, cv2.INPAINT_TELEA).transpose(2, 0, 1)
    grain = np.random.default_rng(0).normal(0, 6, mask.shape) * mask
    return (ground + grain).clip(1, 255).astype(np.uint8)


def test_two_dates_differ_only_where_the_ground_does(village, truth, houses, tmp_path):
    bands, (built, lost) = pixels(village / "village.tif"), truth[houses[:2]]
    before = write(tmp_path / "before.tif", razed(bands, built))
    darker = (razed(bands, lost) * np.array([0.8, 0.75, 0.7])[:, None, None]).astype(np.uint8)
    found = rooftrace.changes(before, write(tmp_path / "after.tif", darker, TRANSFORM @ TRANSFORM.translation(8, 5)))
    changed = found[~found.status.isin(["unchanged", "unsure"])].set_index("status").geometry
    assert sorted(changed.index) == ["gone", "new"]
    assert changed["gone"].intersects(lost.centroid)
    assert changed["new"].distance(built.centroid) < 1
    assert (found.attrs["offset"]["east_m"], found.attrs["offset"]["north_m"]) == pytest.approx((2.4, -1.5), abs=0.4)


@pytest.mark.parametrize("cover", ["cloud", "nodata"])
def test_nothing_is_gone_where_the_imagery_shows_nothing(village, truth, tmp_path, cover):
    bands = pixels(village / "village.tif")
    bands[:, :, 384:] = np.linspace(190, 230, 384) if cover == "cloud" else 0
    found = rooftrace.changes(truth, write(tmp_path / "a.tif", bands, nodata=0))[: len(truth)]
    assert set(found.status[truth.bounds.minx > (TRANSFORM @ (420, 0))[0]]) == {"unsure"}
    assert "gone" not in set(found.status)


def test_a_table_has_positions_and_no_formula(register, truth, tmp_path):
    register.to_file(tmp_path / "a.gpkg")
    truth.to_file(tmp_path / "b.geojson")
    commands.rooftrace("changes", tmp_path / "a.gpkg", tmp_path / "b.geojson", "-o", tmp_path / "c.csv")
    with (tmp_path / "c.csv").open(encoding="utf-8-sig") as file:
        first, *_, unplaced, new = csv.DictReader(file)
    assert register.geometry[0].contains(shapely.Point(float(first["longitude"]), float(first["latitude"])))
    assert (first["owner"], unplaced["latitude"], new["status"]) == ("'=1+1", "", "new")


def test_sides_that_cannot_be_compared_are_refused(village, truth):
    with pytest.raises(rooftrace.RooftraceError, match="do not overlap"):
        rooftrace.changes(truth.translate(9000, 0), village / "village.tif")
    with pytest.raises(rooftrace.RooftraceError, match="holds no polygons"):
        rooftrace.changes(truth.centroid, village / "village.tif")


def test_an_empty_register_makes_everything_new(village, truth):
    assert set(rooftrace.changes(truth[:0], truth).status) == {"new"}
