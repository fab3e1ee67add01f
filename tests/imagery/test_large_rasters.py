"""The short cuts that only large or sparse rasters take."""

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from rasterio import Affine
from rasterio.enums import Resampling
from rasterio.features import rasterize

import rooftrace
from raster_files import pixels, plain, vrt, write
from rooftrace.geo.grid import Window, cells_meeting
from rooftrace.imagery import decoding, inspection, pieces, strips
from rooftrace.imagery.deliveries import Entry
from rooftrace.imagery.sources import open_imagery
from rooftrace.imagery.synthetic import TRANSFORM
from rooftrace.options import Options, ReadOptions
from rooftrace.pipeline.detection import Detection
from rooftrace.vectorize.tracing import trace


def test_strips_give_any_window_and_decode_a_sweep_once(monkeypatch):
    monkeypatch.setattr(strips, "KEPT_STRIPS", 512 // strips.TILE_ROWS)
    random, decoded = np.random.default_rng(0), []
    planes, extent = random.integers(0, 9999, (2, 1000, 700), np.uint16), Window(0, 0, 1000, 700)
    file = strips.Strips(extent, lambda window: decoded.append(window) or planes[:, *window.within(extent)])
    for cell in extent.cells(200):
        file.read(cell.grown(30) & extent)
    assert len(decoded) == len(set(decoded))
    for top, left, height, width in random.integers((0, 0, 1, 1), (1000, 700, 900, 900), (50, 4)).tolist():
        window = Window(top, left, top + height, left + width) & extent
        assert np.array_equal(file.read(window), planes[:, *window.within(extent)])


@pytest.mark.parametrize("scale", [1, 0.5])
def test_a_wide_striped_file_gives_what_a_tiled_one_gives(village, tmp_path, scale):
    bands, place = np.tile(pixels(village / "village.tif")[:, :300], 3), TRANSFORM @ Affine.scale(scale)
    striped, tiled = (rooftrace.detect(write(tmp_path / f"{t}.tif", bands, place, tiled=t)) for t in (False, True))
    assert len(tiled) > 20
    assert striped.geom_equals_exact(tiled, 0).all()


@pytest.mark.parametrize("seed", range(8))
def test_a_fine_raster_reads_the_same_in_pieces(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    bands = random.integers(1, 255, (4, *random.integers(600, 1000, 2)), np.uint8)
    bands[3] = 255
    bands[3, :400, :300] = 0
    place = TRANSFORM @ Affine.rotation(random.uniform(0, 9)) @ Affine.scale(1 / random.uniform(2, 7))
    path = write(tmp_path / "a.tif", bands, place, colours="red green blue alpha", tiled=seed % 2)
    [mosaic] = open_imagery([path], 0.3, ReadOptions())
    whole = mosaic.read(mosaic.extent)
    monkeypatch.setattr(pieces, "PIECE_PX", 100)
    pieced = mosaic.read(mosaic.extent)
    assert 0.4 < whole.valid.mean() < 0.95
    assert np.array_equal(pieced.valid, whole.valid)
    assert np.array_equal(pieced.rgb, whole.rgb)


def test_a_large_16_bit_file_is_stretched_as_its_parts_are(village, tmp_path):
    part = pixels(village / "village.tif").astype(np.uint16) * 7 + 90
    small, large = (
        open_imagery([write(tmp_path / f"{n}.tif", np.tile(part, (n, n)), tiled=True)], 0.3, ReadOptions())[0].rasters[
            0
        ]
        for n in (1, 6)
    )
    assert large.stretch.low + large.stretch.high == pytest.approx(small.stretch.low + small.stretch.high, abs=90)


@pytest.mark.parametrize("side_px", [300, 1500])
@pytest.mark.parametrize(("black", "collar"), [(np.s_[:5, :5], False), (np.s_[:, -4:], True), (np.s_[:4, :], True)])
def test_a_shadow_in_a_corner_does_not_cost_a_search_for_collars(tmp_path, monkeypatch, side_px, black, collar):
    searches, bands = [], plain(90, side_px)
    monkeypatch.setattr(inspection, "find_collars", lambda *given: searches.append(given) or [])
    bands[:, *black] = 0
    inspection.open_raster(Entry((str(write(tmp_path / "a.tif", bands)),)), ReadOptions())
    assert bool(searches) == collar


@pytest.mark.parametrize(("filling", "dtype"), [(0, np.uint8), (255, np.uint8), (65535, np.uint16)])
def test_a_view_of_a_huge_raster_finds_its_collar_without_reading_the_rest(tmp_path, monkeypatch, filling, dtype):
    bands = np.tile(np.random.default_rng(0).integers(60, 200, (3, 100, 100)).astype(dtype), (45, 45))
    rows, cols = np.ogrid[:4500, :4500]
    bands[:, collar := rows + cols < 2100] = filling
    bands[:, 2500:2650, 1000:1200] = filling  # A roof, or its shadow.
    monkeypatch.setattr(inspection, "MAX_OVERLOOKED_PX", 1e6)
    read, decode = [], decoding.Encoding._decode
    monkeypatch.setattr(decoding.Encoding, "_decode", lambda *given: read.append(given[3]) or decode(*given))
    raster = inspection.open_raster(Entry((str(write(tmp_path / "a.tif", bands, tiled=True)),)), ReadOptions())
    with rasterio.open(raster.source) as dataset:

        def valid(part):
            return raster.encoding.read(dataset, part, part.shape, Resampling.nearest)[1]

        assert valid(Window(3500, 3500, 4000, 4000)).all()
        assert sum(np.prod(part.shape) for part in read) < bands[0].size / 10
        found = valid(Window(0, 0, 3000, 3000))
    assert not found[collar[:3000, :3000]].any()
    assert found[(rows + cols > 2108)[:3000, :3000]].all()


def test_the_empty_part_of_a_vrt_is_not_visited(village, tmp_path):
    text = vrt(village / "village.tif", 768, 1).replace(
        'XSize="768" rasterYSize="768"', 'XSize="99000" rasterYSize="99000"'
    )
    (path := tmp_path / "sparse.vrt").write_text(text, "utf-8")
    assert Detection([path], Options()).block_count <= 4
    assert rooftrace.evaluate(rooftrace.detect(path), village / "truth.gpkg")["f1"] > 0.85


def test_a_sparse_vrt_of_vrts_is_stretched_and_swept_by_its_members(village, tmp_path):
    deep = write(tmp_path / "deep.tif", pixels(village / "village.tif").astype(np.uint16) * 7 + 90)
    wide = vrt(deep, 768, 1).replace('XSize="768" rasterYSize="768"', 'XSize="3000000" rasterYSize="3000000"')
    (tmp_path / "inner.vrt").write_text(wide.replace("Byte", "UInt16"), "utf-8")
    (path := tmp_path / "outer.vrt").write_text(vrt(tmp_path / "inner.vrt", 3_000_000, 1).replace("Byte", "UInt16"))
    assert Detection([path], Options()).block_count <= 4
    assert rooftrace.evaluate(rooftrace.detect(path), village / "truth.gpkg")["f1"] > 0.85


@pytest.mark.parametrize("seed", range(10))
def test_the_cells_that_a_shape_meets_are_found_without_visiting_its_extent(seed):
    shape = shapely.LineString(np.random.default_rng(seed).uniform(-900, 900, (3, 2))).buffer(9)
    cells = Window.around(*shape.bounds).cells(100)
    assert cells_meeting(shape, 100) == [cell for cell in cells if shape.intersects(shapely.box(*cell.bounds))]
    assert len(cells_meeting(shapely.LineString([(0, 0), (4e6, 4e6)]).buffer(9), 1024)) < 12_000


@pytest.mark.parametrize("seed", range(10))
def test_traced_borders_cover_their_pixels(seed):
    random = np.random.default_rng(seed)
    blobs = cv2.GaussianBlur(random.normal(size=(90, 120)), (0, 0), random.uniform(0.7, 3)) > 0
    count, labels = cv2.connectedComponents(blobs.view(np.uint8), connectivity=4)
    polygons, owners = trace(labels, np.arange(count) > 0, blobs.view(np.uint8) * 255)
    assert list(owners) == list(range(1, count))
    assert shapely.is_valid(polygons).all()
    by_size = sorted(zip(polygons, owners, strict=True), key=lambda pair: -shapely.envelope(pair[0]).area)
    assert np.array_equal(rasterize(by_size, labels.shape, dtype="int32")[blobs], labels[blobs])
