"""The bundled models on imagery that they were not trained on."""

from statistics import fmean

import geopandas
import pytest
import rasterio
import shapely

import rooftrace
from raster_files import write


def f1(image, labels, **options):
    return rooftrace.evaluate(rooftrace.detect(image), labels, **options)["f1"]


def outline_of(path):
    with rasterio.open(path) as file:
        return geopandas.GeoDataFrame(geometry=[shapely.box(*file.bounds)], crs=file.crs)


@pytest.mark.parametrize(
    ("group", "places", "least"),
    [
        ("buildings", "inria christchurch vegas rio banepa accra java", 0.57),
        ("buildings", "vegas", 0.8),
        ("new-regions", "zanzibar kampala brazil yangon", 0.65),
    ],
)
def test_mean_f1(real_data, group, places, least):
    folders = [real_data / group / place / "val" for place in places.split()]
    assert fmean(f1(folder, folder / "buildings.gpkg") for folder in folders) >= least


def test_the_large_model_finds_more(real_data, downloaded):
    folders = [real_data / "buildings" / place / "val" for place in ("accra", "java")]
    fast, best = (
        fmean(rooftrace.evaluate(rooftrace.detect(f, quality=quality), f / "buildings.gpkg")["f1"] for f in folders)
        for quality in ("fast", "best")
    )
    assert best > fast + 0.04


def test_raw_satellite_values_work_as_well_as_their_8_bit_twin(real_data):
    folder = real_data / "buildings/vegas/val"
    images = real_data / "originals/vegas-uint16.tif", folder / "img225.tif"
    raw, twin = (f1(image, folder / "buildings.gpkg", area=outline_of(images[1])) for image in images)
    assert raw >= twin - 0.03


def test_8_bit_values_in_16_bits_with_labels_in_an_odd_crs(real_data):
    image = real_data / "originals/massachusetts-8bit-in-uint16.tif"
    assert f1(image, real_data / "originals/massachusetts-odd-srs-id.gpkg", area=outline_of(image)) > 0.5


def test_infrared_is_not_taken_for_alpha(real_data, tmp_path):
    with rasterio.open(real_data / "originals/naip-rgbn.tif") as file:
        clean = rooftrace.detect(write(tmp_path / "rgb.tif", file.read([1, 2, 3]), file.transform, file.crs))
        assert f1(file.name, clean) == 1


def test_a_panchromatic_band_gives_buildings(real_data):
    assert len(rooftrace.detect(real_data / "originals/atlanta-panchromatic.tif")) > 10


def test_2_m_pixels_are_refused(real_data):
    with pytest.raises(rooftrace.RooftraceError, match="too coarse"):
        rooftrace.detect(real_data / "originals/rio-8band-2m.tif")


def test_a_cropped_copy_gives_the_buildings_of_the_whole(real_data, tmp_path):
    with rasterio.open(real_data / "scenes/accra.tif") as whole:
        window = rasterio.windows.Window(3011, 4007, 3001, 2803)
        crop = write(
            tmp_path / "crop.tif", whole.read(window=window), whole.window_transform(window), whole.crs, tiled=True
        )
        with rasterio.open(crop, "r+") as file:
            file.write_mask(whole.dataset_mask(window=window))
    inside = outline_of(crop).buffer(-30).to_frame("geometry")
    scores = rooftrace.evaluate(*(rooftrace.detect(image, area=inside) for image in (crop, whole.name)))
    assert scores["truth"] > 500
    assert min(scores["precision"], scores["recall"]) >= 0.98
