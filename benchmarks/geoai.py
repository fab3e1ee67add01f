"""The peer that speed is measured against: GeoAI, the PyPI package geoai-py, in an environment of its own."""

from pathlib import Path

PROGRAM = """
import sys, time, geoai, rasterio
weights, image, scratch, tuned = sys.argv[1:]
options = {}
if tuned:
    with rasterio.open(image) as file:
        shape = tuple(round(side * file.res[0] / 0.3) for side in file.shape)
        bands = file.read(out_shape=shape, resampling=rasterio.enums.Resampling.bilinear)
        place = file.transform * rasterio.Affine.scale(file.width / shape[1], file.height / shape[0])
        image, options = scratch + "/resampled.tif", {"overlap": 64}
        with rasterio.open(image, "w", "GTiff", *shape[::-1], 3, file.crs, place, "uint8", tiled=True) as copy:
            copy.write(bands)
geoai.semantic_segmentation(image, scratch + "/mask.tif", weights, quiet=True, **options)
started = time.perf_counter()
shapes = geoai.orthogonalize(scratch + "/mask.tif", scratch + "/theirs.gpkg", epsilon=2)
print(f"GeoAI outlined {len(shapes)} shapes in {time.perf_counter() - started:.0f} s", file=sys.stderr)
"""


def save_weights(run: Path, path: Path) -> None:
    """GeoAI takes two classes, values from 0 to 1, and the encoder under other names."""
    import torch
    from safetensors.torch import load_file

    from rooftrace.model.network import INPUT_MEAN, INPUT_SPREAD

    trained = load_file(run / "weights.safetensors")
    weights = {
        name.removeprefix("unet.").replace("encoder.model.", "encoder."): value for name, value in trained.items()
    }
    weights["encoder.bn1.running_mean"] += weights["encoder.conv1.weight"].sum((1, 2, 3)) * INPUT_MEAN / INPUT_SPREAD
    weights["encoder.conv1.weight"] *= 255 / INPUT_SPREAD
    for name in ("segmentation_head.0.weight", "segmentation_head.0.bias"):
        weights[name] = torch.cat([torch.zeros_like(weights[name]), weights[name]])
    torch.save(weights, path)
