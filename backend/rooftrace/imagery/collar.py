"""Black or white filling around and between the imagery, which files often do not declare."""

from dataclasses import dataclass

import cv2
import numpy as np

JPEG_NOISE = 6
"""How far lossy compression moves the values of a plain 8-bit filling."""
MIN_CONTACT_M = 150
"""A filling runs along the raster's border for this far, or for half of its shorter side. A roof seldom does."""
MIN_GAP_M2 = 5000
MIN_DECLARED_GAP_M2 = 1000
"""Away from the border, smaller patches of the filling's colour are shadows and overexposed roofs."""
SPOT_M, SPOT_PX = 20, 16
"""Spots of this size are read at this size. A plain line across one is seldom a shadow or a glint."""


@dataclass(frozen=True)
class Collar:
    """One filling: its value in every band, and a coarse map of where in the raster that value means "no data"."""

    value: float
    noise: int
    shape: tuple[int, int]
    packed_map: np.ndarray

    def covers(self, values: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Which pixels are filling. `rows` and `cols` place them in the raster, as fractions of its size."""
        coarse = np.unpackbits(self.packed_map[(rows * self.shape[0]).astype(int)], axis=1)
        near = coarse[:, (cols * self.shape[1]).astype(int)]
        filling = near & is_plain(values, self.value, self.noise)
        # Resampling and compression blend the filling into the first pixels of the imagery.
        return cv2.dilate(filling, np.ones((5, 5), np.uint8)).astype(bool)


def is_plain(values: np.ndarray, value: float, noise: int = 0) -> np.ndarray:
    """Which pixels of (bands, ...) have this value in every band."""
    if not noise:
        return np.asarray((values == value).all(axis=0))
    return np.asarray(((values >= value - noise) & (values <= value + noise)).all(axis=0))


def filling_values(dtype: np.dtype) -> tuple[float, ...]:
    """Black, then what counts as white in this type."""
    if dtype == np.uint8:
        return 0, 255
    return (0, 1, 255, 65535) if dtype.kind == "f" else (0, 255, 2047, 4095, np.iinfo(dtype).max)


def noise_of(dtype: np.dtype) -> int:
    return JPEG_NOISE if dtype == np.uint8 else 0


def plain_lines(spots: np.ndarray, valid: np.ndarray) -> list[float]:
    """The fillings' colours of which any of (bands, spots, height, width) has a whole row or column."""
    plain = {value: is_plain(spots, value, noise_of(spots.dtype)) & valid for value in filling_values(spots.dtype)}
    return [value for value, each in plain.items() if any(each.all(axis).any() for axis in (1, 2))]


def find_collars(overview: np.ndarray, pixel_size_m: float, nodata: float | None) -> list[Collar]:
    """The fillings in a small copy of the whole raster, (bands, height, width)."""
    collars = []
    noise = noise_of(overview.dtype)
    for value in filling_values(overview.dtype):
        plain = is_plain(overview, value, noise)
        if not plain.any():
            continue
        count, patches, stats, _ = cv2.connectedComponentsWithStats(plain.view(np.uint8))
        border = np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]])
        contact_px = np.bincount(border, minlength=count)
        area_px = stats[:, cv2.CC_STAT_AREA]
        filling = contact_px >= min(MIN_CONTACT_M / pixel_size_m, min(plain.shape) / 2)
        if value == nodata or value == 0:
            filling |= area_px * pixel_size_m**2 >= (MIN_DECLARED_GAP_M2 if value == nodata else MIN_GAP_M2)
        # Bright sand and dark water come close to the value, but only a filling has exactly it nearly everywhere.
        filling &= np.bincount(patches[is_plain(overview, value, noise // 6)], minlength=count) >= 0.7 * area_px
        filling[0] = False
        if filling.any():
            near = cv2.dilate(filling[patches].view(np.uint8), np.ones((5, 5), np.uint8))
            collars.append(Collar(value, noise, plain.shape, np.packbits(near, axis=1)))
    return collars
