"""A layer in any of the forms that it is downloaded in scores as the clean one does."""

import gzip
import json
import shutil
import struct
from itertools import pairwise

import geopandas
import numpy as np
import pyogrio.raw
import pytest
import shapely

import commands
import rooftrace
from rooftrace.geo.vector_files import read_layer


@pytest.fixture(scope="module")
def truth(village):
    return geopandas.read_file(village / "truth.gpkg")[["geometry"]]


def saved(path, table, **options):
    table.to_file(path, **options)
    return path


def written(path, text, encoding="utf-8"):
    data = text.encode(encoding)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def table(truth, separator=",", column="geometry", text=shapely.to_wkt, crs=4326):
    cells = (text(shape).replace('"', '""') for shape in truth.to_crs(crs).geometry.map(precise))
    return f"street{separator}{column}\r\n" + "".join(f'Höfe{separator}"{cell}"\r\n' for cell in cells)


def precise(shape):
    return shapely.set_precision(shape, 1e-9, "pointwise")


def wkt(shape):
    return shapely.to_wkt(shape, -1)


def json_lines(truth):
    return "".join(f"{json.dumps(feature)}\n" for feature in truth.to_crs(4326).iterfeatures())


def zipped_folder(folder, truth):
    (folder / "export/data").mkdir(parents=True)
    (folder / "export/README.txt").write_text("Terms")
    truth.to_file(folder / "export/data/Buildings.shp")
    truth.centroid.to_file(folder / "export/data/addresses.shp")
    return shutil.make_archive(folder / "export", "zip", folder, "export")


def capitals(folder, truth):
    truth.to_file(folder / "up.shp")
    for file in list(folder.iterdir()):
        file.rename(folder / file.name.upper())
    return folder / "UP.SHP"


def two_layers(folder, truth, name):
    truth.centroid.to_file(folder / "a.gpkg", layer="addresses")
    return saved(folder / "a.gpkg", truth, layer=name)


def kml_folders(folder, truth):
    def placemark(shape):
        ring = " ".join(f"{x},{y}" for x, y in shape.exterior.coords)
        boundary = f"<outerBoundaryIs><LinearRing><coordinates>{ring}</coordinates></LinearRing></outerBoundaryIs>"
        return f"<Placemark><Polygon>{boundary}</Polygon></Placemark>"

    marks = list(map(placemark, truth.to_crs(4326).geometry))
    folders = "".join(f"<Folder><name>{n}</name>{''.join(marks[n::2])}</Folder>" for n in (0, 1))
    return written(
        folder / "a.kml", f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    )


def openstreetmap(folder, truth):
    """As an editor saves it, with falling ids, and with a field that is no building."""
    shapes, nodes, ways = [*truth.to_crs(4326).geometry, truth.to_crs(4326).union_all().envelope], [], []
    for number, shape in enumerate(shapes, 1):
        ids = [-len(nodes) - index for index in range(1, len(shape.exterior.coords))]
        nodes += [
            f'<node id="{i}" lon="{x}" lat="{y}"/>' for i, (x, y) in zip(ids, shape.exterior.coords, strict=False)
        ]
        tag = 'k="landuse" v="farmland"' if number == len(shapes) else 'k="building" v="yes"'
        ways.append(f'<way id="{-number}">{"".join(f"<nd ref={str(i)!r}/>" for i in [*ids, ids[0]])}<tag {tag}/></way>')
    return written(folder / "a.osm", f'<?xml version="1.0"?><osm version="0.6">{"".join(nodes + ways)}</osm>')


def faces_of(shape):
    roof = shapely.get_parts(shapely.constrained_delaunay_triangles(shape))
    corners = shapely.get_coordinates(shape.exterior)
    walls = [shapely.Polygon([(*a, 0), (*b, 0), (*b, 5)]) for a, b in pairwise(corners)]
    return [*shapely.force_3d(roof, 5), *shapely.force_3d(roof, 0), *walls]


def solids(folder, truth, kind, face_kind):
    def wkb(shape):
        faces = [struct.pack("<BI", 1, face_kind) + shapely.to_wkb(face, byte_order=1)[5:] for face in faces_of(shape)]
        return struct.pack("<BII", 1, kind, len(faces)) + b"".join(faces)

    shapes = np.array(list(map(wkb, truth.geometry)), object)
    pyogrio.raw.write(folder / "a.gpkg", shapes, [], [], geometry_type="Unknown", crs=truth.crs.to_wkt())
    return folder / "a.gpkg"


DRIVERS = {"a.kml": "KML"}
FORMS = {
    "dissolved": lambda to, truth: saved(
        to / "a.gpkg", geopandas.GeoSeries([shapely.MultiPolygon(list(truth.geometry))], crs=truth.crs)
    ),
    "repeated": lambda to, truth: saved(to / "a.gpkg", truth.iloc[[*range(len(truth)), *[0] * 5000]]),
    "CSV": lambda to, truth: written(to / "a.csv", table(truth, text=wkt)),
    "CSV from Excel": lambda to, truth: written(
        to / "a.csv", "Register\r\n\r\n" + table(truth, ";", "WKT", wkt), "cp1252"
    ),
    "tabs, unquoted": lambda to, truth: written(to / "a.txt", table(truth, "\t", "the_geom", wkt).replace('"', "")),
    "CSV in the other layer's CRS": lambda to, truth: written(to / "a.csv", table(truth, "|", "Shape", wkt, truth.crs)),
    "CSV of EWKT": lambda to, truth: written(
        to / "a.csv", table(truth, text=lambda s: f"SRID=3857;{wkt(s)}", crs=3857)
    ),
    "CSV of WKB": lambda to, truth: written(to / "a.csv", table(truth, text=lambda s: s.wkb_hex)),
    "CSV of GeoJSON": lambda to, truth: written(to / "a.csv", table(truth, column=".geo", text=shapely.to_geojson)),
    "gzipped CSV": lambda to, truth: written(to / "a.csv.gz", table(truth, text=wkt), "utf-8-sig"),
    "JSON lines named CSV": lambda to, truth: written(to / "a.csv.gz", json_lines(truth)),
    "JSON lines": lambda to, truth: written(to / "a.json", json_lines(truth)),
    "zipped folder": zipped_folder,
    "capitals": capitals,
    "a layer named Buildings": lambda to, truth: two_layers(to, truth, "Buildings"),
    "a layer by its name": lambda to, truth: f"{two_layers(to, truth, 'bâti')}|layername=bâti",
    "KML with folders": kml_folders,
    "OpenStreetMap": openstreetmap,
    "TIN": lambda to, truth: solids(to, truth, 1016, 1017),
    "polyhedral surface": lambda to, truth: solids(to, truth, 1015, 1003),
    "solids as multipolygons": lambda to, truth: solids(to, truth, 1006, 1003),
    "degrees without a CRS": lambda to, truth: saved(
        to / "a.shp", truth.to_crs(4326).set_crs(None, allow_override=True)
    ),
}


@pytest.mark.filterwarnings("ignore:'crs' was not provided", "ignore:Registering non-standard")
@pytest.mark.parametrize("form", FORMS)
def test_a_form_scores_as_the_clean_layer(tmp_path, truth, form):
    path = FORMS[form](tmp_path, truth)
    before = sorted(tmp_path.rglob("*"))
    scores = rooftrace.evaluate(truth, path)
    assert (scores["f1"], scores["truth"]) == (1, len(truth))
    assert scores["matched_iou"] > 0.98
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["a.gml", "a.geojsonl", "a.geojson", "a.shp", "a.fgb", "a.kml", "a.csv", "a.csv.gz"])
@pytest.mark.parametrize("read_before", [False, True])
def test_a_file_that_was_cut_short_is_refused(tmp_path, truth, name, read_before):
    path = tmp_path / name
    written(path, table(truth, text=wkt)) if ".csv" in name else saved(
        path, truth.to_crs(4326), driver=DRIVERS.get(name)
    )
    if read_before:  # GDAL may leave a description beside it.
        rooftrace.evaluate(truth, path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(rooftrace.RooftraceError, match=f"{name}.*cut short"):
        rooftrace.evaluate(truth, path)


def test_several_layers_are_a_question(tmp_path, truth):
    with pytest.raises(rooftrace.RooftraceError, match=r"addresses, bâti.*\|layername="):
        rooftrace.evaluate(truth, two_layers(tmp_path, truth, "bâti"))


def test_coordinates_that_fit_nothing_are_explained(tmp_path, truth):
    with pytest.raises(rooftrace.RooftraceError, match=r"a\.csv has no CRS"):
        rooftrace.evaluate(truth, written(tmp_path / "a.csv", table(truth, text=wkt, crs=3857)))
    with pytest.raises(rooftrace.RooftraceError, match="look like degrees"):
        rooftrace.evaluate(truth, truth.to_crs(4326).set_crs(truth.crs, allow_override=True))


@pytest.mark.parametrize(("crs", "bounds"), [(4326, (-180, -90, 180, 90)), (3857, (-2e7, -2e7, 2e7, 2e7))])
def test_an_area_may_cover_the_world(village, truth, crs, bounds):
    world = geopandas.GeoSeries([shapely.box(*bounds)], crs=crs)
    found = rooftrace.detect(village / "village.tif", area=world)
    assert found.geom_equals(rooftrace.detect(village / "village.tif")).all()
    assert rooftrace.evaluate(found, truth, area=world) == rooftrace.evaluate(found, truth)


def test_an_area_may_cross_itself_but_not_without_end(village, truth, tmp_path):
    left, bottom, right, top = truth.total_bounds
    bow_tie = shapely.Polygon([(left, bottom), (right, top), (right, bottom), (left, top)])
    found = rooftrace.detect(village / "village.tif", area=bow_tie)
    assert 10 < len(found) < len(truth)
    assert found.intersects(shapely.make_valid(bow_tie)).all()
    scribble = shapely.Polygon(np.random.default_rng(0).uniform((left, bottom), (right, top), (20_000, 2)))
    area = saved(tmp_path / "a.gpkg", geopandas.GeoSeries([scribble], crs=truth.crs))
    assert "crosses itself" in commands.refusal(
        "detect", village / "village.tif", "--area", area, "-o", tmp_path / "b.fgb"
    )


def test_a_misspelt_feature_is_not_passed_over(tmp_path):
    point = '"properties": {"geometry": "round"}, "geometry": {"type": "Point", "coordinates": [1, 2]}'
    collection = '{"type": "FeatureCollection", "features": [{"type": "Feature", %s}, {"type": "%s", %s}]}'
    (path := tmp_path / "a.geojson").write_text(collection % (point, "Feature", point))
    assert len(read_layer(path).shapes) == 2
    path.write_text(collection % (point, "feature", point))
    with pytest.raises(rooftrace.RooftraceError, match="only 1 of its 2"):
        read_layer(path)


def test_a_row_with_half_a_position_has_none(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text("name,lon,lat\na,1,2\nb,,2\nc,#N/A,3\nd,3,4\n")
    assert list(read_layer(path).rows) == [0, 3]
    assert "2 of the 4" in caplog.text
