"""`changes`: from two sides, each imagery or a layer, to one table of buildings and what became of them."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from rooftrace.analysis.alignment import Alignment, Offset
from rooftrace.analysis.changes import STATUSES, Verdicts, judge_others, judge_rows
from rooftrace.errors import RooftraceError
from rooftrace.geo.grid import Frame, Grid, Window
from rooftrace.geo.registers import Register
from rooftrace.geo.shapes import hull_of, moved
from rooftrace.geo.vectors import Layer, common_ground, polygons
from rooftrace.options import Options, Progress, ReadOptions, Source
from rooftrace.output.features import Features, Records, joined_fields, schema_of

from .detection import Detection
from .evidence import Imaged, Mapped, Side, only_in

AREA_MARGIN_M = 30
"""Around an area, detection goes on this far, for the counterparts of the rows at its border."""

type Given = Register | Sequence[Source]


@dataclass(frozen=True)
class Summary:
    """By status, the buildings and the square metres that they gained. `offset` is from BEFORE to AFTER."""

    counts: dict[str, int]
    change_m2: dict[str, float]
    offset: Offset

    def __str__(self) -> str:
        areas = {status: f" ({area:+,.0f} m²)" if area else "" for status, area in self.change_m2.items()}
        counts = ", ".join(f"{count:,} {status}{areas[status]}" for status, count in self.counts.items())
        return f"{counts}.\nThe later buildings lie {self.offset}."

    def facts(self) -> dict[str, Any]:
        return asdict(self) | {"message": str(self)}


class Comparing:
    """Making one checks all the input, quickly. `run` does the work.

    The result has every row of the leading side, which is the earlier one unless only the later one is a layer, and
    those buildings of the other side that no row accounts for.
    """

    def __init__(
        self, before: Given, after: Given, options: Options, area: Layer | None = None,
        readings: Sequence[ReadOptions] = (),
    ) -> None:  # fmt: skip
        self._reversed = isinstance(after, Register) and not isinstance(before, Register)
        self._area = area and area.as_area()
        self._sides: list[Register | Detection] = []
        grid = None
        for given, reading in zip((before, after), readings or [options.reading] * 2, strict=True):
            if isinstance(given, Register):
                self._sides.append(given)
                continue
            side = Detection(given, replace(options, reading=reading), self._area, grid, AREA_MARGIN_M, everywhere=True)
            if len(side.sweeps) > 1:
                raise RooftraceError(f"The rasters of {side.name} lie far apart. Compare them place by place.")
            grid = side.sweeps[0].mosaic.grid
            self._sides.append(side)
        if self._reversed:
            self._sides.reverse()
        self.rasters = [raster for side in self._sides if isinstance(side, Detection) for raster in side.rasters]
        self.registers = [side for side in self._sides if isinstance(side, Register)]
        if grid:
            self._metres, self._beside = Grid(grid.zone, 1.0), self.rasters[0].georeference.frame
        else:
            self._metres, self._beside = common_ground(
                [each.layer for each in self.registers if len(each.layer.shapes)]
            )
        lead = self._sides[0]
        self.frame: Frame = lead.layer.frame_beside(self._beside) if isinstance(lead, Register) else lead.frame
        # Rows that are far from the imagery need no look, and a country's register has many.
        imaged = (_extent_of(side) for side in self._sides if isinstance(side, Detection))
        self._near = None if self._area else next(imaged, None)
        self._check_overlap()
        self.schema = self._table(_NO_VERDICTS, np.empty((0, 2)), [np.empty(0, int)] * 2).schema

    @property
    def own_shapes(self) -> np.ndarray | None:
        """Of the kinds that the result may have, if some are the user's."""
        return np.concatenate([each.shapes for each in self.registers]) if self.registers else None

    def _check_overlap(self) -> None:
        extents = [
            hull_of(side.layer.placed(self._metres, self._beside, self._near)[0])
            if isinstance(side, Register)
            else shapely.box(*_extent_of(side).bounds)
            for side in self._sides
            if isinstance(side, Detection) or len(side.layer.shapes)
        ]
        if len(extents) == 2 and not shapely.dwithin(*extents, 100):
            raise RooftraceError(
                f"{self._sides[0].name} and {self._sides[1].name} do not overlap. Check their places and their CRSs."
            )

    def run(self, progress: Progress) -> tuple[Records, Summary]:
        with ExitStack() as opened:
            (lead, numbers), (other, other_numbers) = self._opened(opened, progress)
            alignment = Alignment(lead.shapes, other.shapes)

            def only_here(pieces: np.ndarray) -> np.ndarray:
                return only_in(lead, moved(pieces, -alignment.at(pieces)), other, pieces)

            def only_there(pieces: np.ndarray) -> np.ndarray:
                return only_in(other, pieces, lead, moved(pieces, -alignment.at(pieces)))

            offsets = alignment.at(lead.shapes)
            rows = moved(lead.shapes, offsets)
            verdicts = judge_rows(rows, other.shapes, only_here, only_there, doubting=not self.registers)
            alone, others = judge_others(other.shapes, rows, only_there)
        extra = other.shapes[alone]
        offset = Offset.of(offsets[verdicts.status != "unsure"] * (-1 if self._reversed else 1))
        shapes = self._in_frame(lead.shapes, extra)
        of_rows, of_others = (*vars(verdicts).values(), offsets), (*vars(others).values(), alignment.at(extra))
        columns = list(map(np.concatenate, zip(of_rows, of_others, strict=True)))
        wanted = self._in_area(np.concatenate([lead.shapes, extra]))
        # A roof that a register lacks, and that the evidence then speaks against, is only the detector's slip.
        if self.registers:
            wanted[len(rows) :] &= others.status != "unchanged"
        chosen = [numbers[wanted[: len(rows)]], other_numbers[alone][wanted[len(rows) :]]]
        shapes, columns = shapes[wanted], [column[wanted] for column in columns]
        if isinstance(register := self._sides[0], Register):
            shapes, columns, chosen[0] = self._whole_rows(register, chosen[0], shapes, columns)
        table = self._table(Verdicts(*columns[:3]), columns[3], chosen)
        status, change_m2 = (table[name].to_numpy() for name in ("status", "change_m2"))
        counts = {each: int((status == each).sum()) for each in STATUSES}
        areas = {each: round(float(change_m2[status == each].sum()), 1) for each in STATUSES}
        return Records("changes", self.frame, shapes, table), Summary(counts, areas, offset)

    def _opened(self, opened: ExitStack, progress: Progress) -> list[tuple[Side, np.ndarray]]:
        """Each side with the row of each of its shapes."""
        sides: list[tuple[Side, np.ndarray]] = []
        total, done = sum(side.block_count for side in self._sides if isinstance(side, Detection)), 0
        for side in self._sides:
            if isinstance(side, Register):
                shapes, numbers = side.footprints(self._metres, self._beside, self._near)
                sides.append((Mapped(shapes), numbers))
                continue
            opened.callback((imaged := Imaged(side)).close)
            imaged.detect(partial(lambda first, more, _: progress(min(first + more, total), total), done))
            done += side.block_count
            sides.append((imaged, np.arange(len(imaged.shapes))))
        return sides

    def _in_frame(self, lead: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """A register's own rows are left out, since they are written as they came."""
        own = isinstance(self._sides[0], Register)
        shapes = Features("changes", self._metres, extra if own else np.concatenate([lead, extra]), {})
        return np.concatenate([np.full(len(lead) * own, None), shapes.in_frame(self.frame)])

    def _in_area(self, shapes: np.ndarray) -> np.ndarray:
        if self._area is None or not len(shapes):
            return np.ones(len(shapes), bool)
        near = Window.around(*shapely.total_bounds(shapes))
        shapely.prepare(area := shapely.union_all(polygons(self._area.on_grid(self._metres, self._beside, near))))
        if not (inside := shapely.intersects(area, shapes)).any() and not self.rasters:
            raise RooftraceError(f"No building lies in {self._area.name}. Check the area's place and its CRS.")
        return inside

    def _whole_rows(
        self, register: Register, numbers: np.ndarray, shapes: np.ndarray, columns: list[np.ndarray]
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """In the register's order. Without an area, also those that have no footprint to judge."""
        every = numbers if self._area else np.arange(len(register.shapes))
        places, filled = np.searchsorted(every, numbers), []
        for column, blank in zip(columns, ("unsure", 0.0, 0.0, 0.0), strict=True):
            (own := np.full((len(every), *column.shape[1:]), blank, column.dtype))[places] = column[: len(numbers)]
            filled.append(np.concatenate([own, column[len(numbers) :]]))
        return np.concatenate([register.shapes[every], shapes[len(numbers) :]]), filled, every

    def _table(self, verdicts: Verdicts, offsets: np.ndarray, numbers: list[np.ndarray]) -> pa.Table:
        if self._reversed:
            verdicts, offsets = verdicts.reversed(), -offsets
        own = (verdicts.status, verdicts.change_m2.round(1), verdicts.confidence.round(3))
        table = pa.table([*own, *(offsets * (1, -1)).round(1).T + 0.0], schema=schema_of("changes"))
        suffixes = ("_after", "_before") if self._reversed else ("_before", "_after")
        theirs = [
            (side.fields_of(rows) if isinstance(side, Register) else pa.table({}), len(rows), suffix)
            for side, rows, suffix in zip(self._sides, numbers, suffixes, strict=True)
        ]
        return joined_fields(table, theirs)


def _extent_of(detection: Detection) -> Window:
    """In metres."""
    mosaic = detection.sweeps[0].mosaic
    return mosaic.extent.scaled(mosaic.grid.pixel_size_m)


_NO_VERDICTS = Verdicts(np.empty(0, object), np.empty(0), np.empty(0))
