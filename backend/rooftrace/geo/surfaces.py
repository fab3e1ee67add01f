"""TINs and polyhedral surfaces, as 3D city models store buildings. GEOS does not know them."""

import struct

import numpy as np
import shapely

from .vectors import footprint_of

_SURFACES, _COLLECTIONS = (15, 16), (6, 7)


def from_wkb(wkb: np.ndarray) -> np.ndarray:
    """A surface comes as its footprint, and what cannot be read as None."""
    shapes = shapely.from_wkb(wkb, on_invalid="fix")
    for index in np.flatnonzero(shapely.is_missing(shapes)):
        if wkb[index] and _header(wkb[index], 0)[1] in _SURFACES + _COLLECTIONS:
            faces: list[shapely.Polygon] = []
            _read_faces(wkb[index], 0, faces)
            shapes[index] = footprint_of(np.array(faces, object))
    return shapes


def _header(wkb: bytes, at: int) -> tuple[str, int, int, int]:
    """The byte order, the type, the numbers in a point, and the count that follows."""
    order = "<" if wkb[at] else ">"
    code, count = struct.unpack_from(f"{order}II", wkb, at + 1)
    thousands, kind = divmod(code & 0xFFFF, 1000)
    return order, kind, 2 + (thousands + 1) // 2 + (code >> 30).bit_count(), count


def _read_faces(wkb: bytes, at: int, faces: list[shapely.Polygon]) -> int:
    """Gives where the geometry ends."""
    order, kind, numbers, count = _header(wkb, at)
    at += 9
    if kind in _SURFACES + _COLLECTIONS:
        for _ in range(count):
            at = _read_faces(wkb, at, faces)
        return at
    if kind not in (3, 17):
        raise ValueError("a feature mixes surfaces with points or lines")
    rings = []
    for _ in range(count):
        [points] = struct.unpack_from(f"{order}I", wkb, at)
        rings.append(np.frombuffer(wkb, f"{order}f8", points * numbers, at + 4).reshape(points, numbers)[:, :2])
        at += 4 + 8 * points * numbers
    if rings and len(rings[0]) > 3:
        faces.append(shapely.Polygon(rings[0], rings[1:]))
    return at
