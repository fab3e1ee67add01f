"""Synthetic places that the bundled model is weak in, and learns in a few steps."""

import cv2
import numpy as np
from rasterio.features import rasterize

from rooftrace.imagery.synthetic import Village, draw_village


def draw(folder, name, seed, size_px=768):
    """Writes NAME-SEED.tif and .gpkg. In a "moss" town the roofs are overgrown; at "night" they are only grainier."""
    village = draw_village(seed, size_px, hall_m=0)
    roofs = rasterize(village.buildings, village.rgb.shape[:2]) > 0
    random = np.random.default_rng(seed)
    leaves = cv2.GaussianBlur(random.normal(0, 110, (size_px, size_px)), (0, 0), 1.3)[..., None]
    if name == "moss":
        rgb = np.where(roofs[..., None], (45, 105, 35) + leaves, village.rgb * 0.6 + (100, 70, 70))
    else:
        rgb = (30, 50, 110) + np.where(roofs[..., None], random.normal(0, 22, (size_px, size_px, 1)), leaves / 2)
    paths = folder / f"{name}-{seed}.tif", folder / f"{name}-{seed}.gpkg"
    Village(rgb.clip(6, 250).astype(np.uint8), village.buildings).save(*paths)
    return paths
