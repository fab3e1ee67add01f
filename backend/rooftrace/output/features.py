"""What results are made of, on their way to a file or a table."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from rooftrace.geo.grid import Frame, Grid

LAYER_FIELDS: dict[str, dict[str, type]] = {
    "buildings": {"confidence": float, "area_m2": float, "size_class": str, "region": str},
    "roads": {"length_m": float},
    "comparison": {"status": str, "iou": float},
}


@dataclass(frozen=True)
class Features:
    """Some of a layer's features, in pixels of the grid."""

    layer: str
    grid: Grid
    shapes: np.ndarray
    fields: dict[str, np.ndarray]

    def in_frame(self, frame: Frame) -> np.ndarray:
        shapes = shapely.transform(self.shapes, partial(self.grid.to_map, frame))
        # Rounding in the new coordinates can make a hairline part cross itself.
        for index in np.flatnonzero(~shapely.is_valid(shapes)):
            shapes[index] = max(
                shapely.get_parts(shapely.make_valid(shapes[index], method="structure")), key=shapely.area
            )
        return shapely.orient_polygons(shapes)
