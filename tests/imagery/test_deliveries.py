"""Folders and archives as they are delivered give the buildings of the imagery in them."""

import shutil
import zipfile

import cv2
import numpy as np
import pytest
import rasterio.shutil
from rasterio import Affine

import commands
import rooftrace
from raster_files import pixels, vrt, write
from rooftrace.imagery.synthetic import TRANSFORM, draw_village


@pytest.fixture(scope="module")
def rgb(village):
    return pixels(village / "village.tif")


@pytest.fixture(scope="module")
def clean(village):
    return rooftrace.detect(village / "village.tif")


def hills(dtype=np.float32):
    coarse = np.random.default_rng(0).uniform(100, 240, (6, 6))
    return cv2.resize(coarse, (900, 900), interpolation=cv2.INTER_CUBIC)[None].astype(dtype)


def drone_export(folder, rgb):
    write(folder / "orthomosaic.tif", rgb)
    write(folder / "a_surface.tif", hills())
    write(folder / "a_shaded.tif", hills(np.uint8))
    write(folder / "a_valid.tif", np.full_like(rgb[:1], 255))
    write(folder / "a_dsm_coloured.tif", np.vstack([hills(np.uint8)] * 3))
    return ["a_surface.tif (an elevation model)", "a_shaded.tif (grey", "a_valid.tif (grey", "a_dsm_coloured.tif (a by"]


def satellite_order(folder, rgb):
    for name, left in (("P001", 0), ("P002", 400)):
        (folder / name).mkdir()
        write(folder / name / "tile.tif", rgb[..., left : left + 400], TRANSFORM @ Affine.translation(left, 0))
    write(folder / "B.JPG", rgb[:, ::9, ::9], None, None, driver="JPEG")
    write(folder / "index.tif", rgb[:, ::9, ::9], TRANSFORM @ Affine.scale(9))
    return ["B.JPG (no georeferencing)", "index.tif (pixels of 2.7 m)"]


def band_files(folder, rgb):
    for name, band in zip(("Red", "Green", "Blue", "NIR"), [*rgb, rgb[1]], strict=True):
        write(folder / f"field & co_{name}.tif", band[None])
    return []


def sheets_named_like_bands(folder, rgb):
    for index in range(3):
        write(
            folder / f"B{index + 1}.tif", rgb[:, 256 * index :][:, :256], TRANSFORM @ Affine.translation(0, 256 * index)
        )
    return []


def copies(folder, rgb):
    (folder / "mosaic.vrt").write_text(vrt(write(folder / "a.tif", rgb), 768, 1))
    rasterio.shutil.copy(folder / "a.tif", folder / "web.jpg", "JPEG")
    write(folder / "0_small.tif", rgb[:, ::3, ::3], TRANSFORM @ Affine.scale(3))
    return []


def own_results(folder, rgb):
    write(folder / "b.png", rgb, driver="PNG", worldfile="YES")
    for picture in ("a.png", "a.jpg"):
        results = ["-o", "a.gpkg", "--preview", picture, "--probability", "a.tif", "--overwrite"]
        commands.rooftrace("detect", "b.png", *results, cwd=folder)
    return ["a.png (a preview)", "a.jpg (a preview)", "a.tif (a probability map)"]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "fill", [drone_export, satellite_order, band_files, sheets_named_like_bands, copies, own_results]
)
def test_the_imagery_is_found_and_the_rest_is_named(tmp_path, rgb, clean, caplog, fill, zipped):
    (folder := tmp_path / "order {1}").mkdir()
    left_out = fill(folder, rgb)
    source = shutil.make_archive(tmp_path / "order [2]", "zip", tmp_path, folder.name) if zipped else folder
    assert rooftrace.evaluate(rooftrace.detect(source), clean)["matched_iou"] == 1
    assert len(caplog.records) == bool(left_out)
    assert all(reason in caplog.text for reason in left_out)


def test_a_hillshade_does_not_cover_the_imagery_when_the_shell_names_both(tmp_path, rgb, clean):
    files = [write(tmp_path / "a.tif", hills(np.uint8)), write(tmp_path / "b.tif", rgb)]
    assert rooftrace.detect(files).geom_equals(clean).all()


def test_two_dates_in_one_folder_are_a_question(tmp_path, rgb):
    write(tmp_path / "2019.tif", rgb)
    write(tmp_path / "2024.tif", draw_village(seed=3, size_px=768).rgb.transpose(2, 0, 1))
    with pytest.raises(rooftrace.RooftraceError, match=r"2019.tif and .*2024.tif show the same ground differently"):
        rooftrace.detect(tmp_path)


def test_a_tile_that_lost_its_world_file_is_not_passed_over(tmp_path, rgb):
    write(tmp_path / "a.png", rgb, driver="PNG", worldfile="YES")
    write(tmp_path / "b.png", rgb, None, None, driver="PNG")
    with pytest.raises(rooftrace.RooftraceError, match=r"b\.png has no georeferencing"):
        rooftrace.detect(tmp_path)


def test_three_numbered_band_files_need_their_order(tmp_path, rgb, clean):
    for number, band in zip((2, 3, 4), rgb[::-1], strict=True):
        write(tmp_path / f"scene_B0{number}.tif", band[None])
    with pytest.raises(rooftrace.RooftraceError, match=r"which are red, green and blue.*'bands'"):
        rooftrace.detect(tmp_path)
    assert rooftrace.detect(tmp_path, bands=[3, 2, 1]).geom_equals(clean).all()


def test_a_geopackage_with_two_rasters_says_how_to_name_one(tmp_path, village, clean):
    for table in ("2019", "2024"):
        options = {"raster_table": table, "append_subdataset": "YES", "tile_format": "PNG"}
        rasterio.shutil.copy(village / "village.tif", tmp_path / "town.gpkg", "GPKG", **options)
    with pytest.raises(rooftrace.RooftraceError, match=r"several rasters \(2019, 2024\)") as caught:
        rooftrace.detect(tmp_path / "town.gpkg")
    assert rooftrace.detect(str(caught.value).split('"')[1]).geom_equals(clean).all()


def test_half_an_archive_is_refused(tmp_path, village):
    with zipfile.ZipFile(path := tmp_path / "sheet.zip", "w") as archive:
        archive.write(village / "village.tif", "a.tif")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(rooftrace.RooftraceError, match=r"sheet\.zip is no whole archive"):
        rooftrace.detect(path)
