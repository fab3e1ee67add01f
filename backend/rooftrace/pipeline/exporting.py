"""`export`: a layer of buildings in another format, less those that are known already."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from rooftrace.analysis.alignment import Alignment, Offset
from rooftrace.errors import RooftraceError
from rooftrace.files import Claims
from rooftrace.geo.grid import WGS84, Frame, Grid
from rooftrace.geo.registers import Register
from rooftrace.geo.shapes import moved, scaled
from rooftrace.geo.vectors import Layer, common_ground, distinct, polygons
from rooftrace.output.features import Features, Records, joined_fields
from rooftrace.output.layers import VectorOutput
from rooftrace.output.osm import write_osm
from rooftrace.vectorize.party_walls import share_walls

from .writing import writing_to

MAX_OVERLAP = 0.1
"""Of the smaller of two buildings. Neighbours that were drawn apart overlap a little."""
WALL_UNIT_M = 0.1
"""Walls that are closer than about this become one."""
MIN_AREA_M2 = 1.0


@dataclass(frozen=True)
class Exported:
    """`offset` is from the known buildings to the exported ones."""

    buildings: int
    area_m2: float
    known: int
    offset: Offset | None

    def __str__(self) -> str:
        written = f"Exported {self.buildings:,} buildings ({self.area_m2:,.0f} m²)."
        if self.offset is None:
            return written
        return f"{written} Left out {self.known:,} that are known. The buildings lie {self.offset} of the known ones."

    def facts(self) -> dict[str, Any]:
        return asdict(self) | {"message": str(self)}


def export(buildings: Register, path: Path, claims: Claims, known: Layer | None = None) -> Exported:
    metres, beside = common_ground([layer for layer in (buildings.layer, known) if layer and len(layer.shapes)])
    frame = buildings.layer.frame_beside(beside) if len(buildings.layer.shapes) else buildings.layer.frame
    fields = _fields_of(buildings)
    if to_osm := path.suffix.lower() == ".osm":
        if frame.crs is None:
            raise RooftraceError(f"{buildings.name} has no CRS, so it has no place in OpenStreetMap. Assign it one.")
        osm = claims.claim(path)
    else:
        vectors = VectorOutput(path, {"buildings": fields.schema}, frame, claims, buildings.shapes, also=".osm")

    shapes, numbers = buildings.footprints(metres, beside)
    wanted, offset = np.ones(len(buildings.shapes), bool), None
    if known:
        overlapping, offset = _known(shapes, known, metres, beside)
        wanted[numbers[overlapping]] = False
    count, left_out = int(wanted.sum()), int((~wanted).sum())
    with writing_to(path):
        if to_osm:
            shapes = _sharing_walls(shapes[wanted[numbers] & _standing(buildings.fields, numbers)])
            with osm.writing() as draft:
                count = write_osm(
                    Features("", metres, shapes, {}).in_frame(Frame(WGS84, near_x=metres.meridian)), draft
                )
        else:
            shapes = shapes[wanted[numbers]]
            kept = fields.filter(wanted) if fields.num_columns else fields
            vectors.write(Records("buildings", frame, buildings.shapes[wanted], kept))
    area_m2 = shapely.area(shapes) * metres.pixel_area_m2(shapely.bounds(shapes)[:, 0])
    return Exported(count, round(float(area_m2.sum()), 1), left_out, offset)


def _fields_of(buildings: Register) -> pa.Table:
    """A GeoPackage's key keeps its name."""
    own = buildings.fields
    is_key = (
        "fid" in own.column_names and own["fid"].type == pa.int64() and len(own["fid"].drop_null().unique()) == len(own)
    )
    key, others = (own.select(["fid"]), own.drop_columns("fid")) if is_key else (pa.table({}), own)
    return joined_fields(key, [(others, len(buildings.shapes), "_1")])


def _known(shapes: np.ndarray, known: Layer, metres: Grid, beside: Frame) -> tuple[np.ndarray, Offset]:
    """The indices of the shapes that overlap a known building, once that has been moved onto them."""
    mapped = known.on_grid(metres, beside)
    if len(shapes) and len(mapped):
        around = shapely.box(*shapely.total_bounds(shapes)).buffer(1000)
        if not len(mapped := mapped[shapely.intersects(around, mapped)]):
            raise RooftraceError(f"No building of {known.name} lies near those to export. Check its place and its CRS.")
    footprints = polygons(mapped)
    offsets = Alignment(footprints, shapes).at(mapped := np.append(footprints, mapped[shapely.area(mapped) == 0]))
    mapped = moved(mapped, offsets)
    i, j = shapely.STRtree(mapped).query(shapes, "intersects")
    shared = shapely.area(shapely.intersection(shapes[i], mapped[j]))
    overlap = shared >= MAX_OVERLAP * np.minimum(shapely.area(shapes[i]), shapely.area(mapped[j]))
    return i[overlap], Offset.of(offsets[j[overlap]])


def _standing(fields: pa.Table, numbers: np.ndarray) -> np.ndarray:
    """Of a layer of changes, what is gone is no building to map."""
    if not {"status", "change_m2"} <= set(fields.column_names):
        return np.ones(len(numbers), bool)
    return fields["status"].to_numpy()[numbers] != "gone"


def _sharing_walls(shapes: np.ndarray) -> np.ndarray:
    fitted = scaled(share_walls(scaled(distinct(shapely.get_parts(shapes)), 1 / WALL_UNIT_M)), WALL_UNIT_M)
    return fitted[shapely.area(fitted) >= MIN_AREA_M2]
