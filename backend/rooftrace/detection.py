"""One detection, from imagery to layers: the path that every interface takes."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np
import shapely

from .blocks import BLOCK_PX, Patch
from .buildings import confidence
from .errors import RooftraceError
from .grid import Frame, Window
from .home import current_model
from .imagery import Mosaic, open_imagery
from .model import Region, load_model
from .options import Options, Outlines, Source
from .outlines import Footprints, outline, settled
from .prediction import Predictor
from .roads import RoadMap
from .seams import Sheet, Stitcher
from .sizes import size_class
from .vectors import Layer, polygons

Task = TypeVar("Task")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Gets the number of finished blocks and of all blocks."""
BlockFunction = Callable[[Window], Patch | None]

LAYER_FIELDS: dict[str, dict[str, type]] = {
    "buildings": {"confidence": float, "area_m2": float, "size_class": str, "region": str},
    "roads": {"length_m": float},
}
WORKERS = min(os.cpu_count() or 1, 7) + 1


@dataclass(frozen=True)
class Features:
    """Some of a layer's features, in pixels of their mosaic's grid."""

    layer: str
    mosaic: Mosaic
    shapes: np.ndarray
    fields: dict[str, np.ndarray]

    def in_frame(self, frame: Frame) -> np.ndarray:
        shapes = shapely.transform(self.shapes, partial(self.mosaic.grid.to_map, frame))
        # Rounding in the new coordinates can make a hairline part cross itself.
        for index in np.flatnonzero(~shapely.is_valid(shapes)):
            shapes[index] = max(
                shapely.get_parts(shapely.make_valid(shapes[index], method="structure")), key=shapely.area
            )
        return shapely.orient_polygons(shapes)


@dataclass
class Survey:
    """The sweep over one mosaic. With an area, in pixels of the grid, it finds the buildings that touch the area."""

    mosaic: Mosaic
    area: shapely.Geometry | None = None
    block_px: int = BLOCK_PX
    workers: int = WORKERS
    blocks: list[Window] = field(init=False)

    def __post_init__(self) -> None:
        covered = self.mosaic.footprints
        if self.area is not None:
            shapely.prepare(self.area)
            covered = polygons(shapely.get_parts(shapely.intersection(covered, self.area)))
        blocks: set[Window] = set()
        for part in covered:
            near = list(Window.around(*part.bounds).cells(self.block_px))
            blocks.update(compress(near, shapely.intersects(part, shapely.box(*np.array([b.bounds for b in near]).T))))
        self.blocks = sorted(blocks)

    def footprints(
        self, predict: BlockFunction, regions: Sequence[Region], style: Outlines,
        on_block: Callable[[Window, Patch | None], None] = lambda block, patch: None,
    ) -> Iterator[Footprints]:  # fmt: skip
        pool = ThreadPoolExecutor(self.workers)
        try:
            draw = partial(outline, regions=regions, style=style)
            for found in settled(_mapped(pool, draw, self._sheets(pool, predict, on_block), self.workers)):
                yield found if self.area is None else found.where(shapely.intersects(self.area, found.polygons))
        finally:
            pool.shutdown(cancel_futures=True)
            self.mosaic.close()

    def _sheets(
        self, pool: Executor, predict: BlockFunction, on_block: Callable[[Window, Patch | None], None]
    ) -> Iterator[Sheet]:
        stitcher = Stitcher(self.block_px, self.mosaic.covers)
        blocks = self.blocks
        while blocks:
            for block, patch in zip(blocks, _mapped(pool, predict, blocks, self.workers), strict=True):
                on_block(block, patch)
                if sheet := stitcher.add(block, patch):
                    yield sheet
            # Roofs on the area's border may run on into blocks outside it.
            wanted = [
                h.window
                for h in stitcher.held
                if self.area is None or self.area.intersects(shapely.box(*h.window.bounds))
            ]
            blocks = sorted({block for window in wanted for block in stitcher.awaited(window)})


def _mapped(pool: Executor, work: Callable[[Task], Result], tasks: Iterable[Task], ahead: int) -> Iterator[Result]:
    """`pool.map`, but only so many tasks ahead of the consumer, which keeps memory flat."""
    running: deque[Future[Result]] = deque()
    for task in tasks:
        running.append(pool.submit(work, task))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


class Detection:
    """Making one checks all the input, quickly. `features` does the work."""

    def __init__(self, images: Iterable[Source], options: Options, area: Layer | None = None) -> None:
        self._options = options
        self._model = load_model(options.model or current_model())
        self._predictor = Predictor(self._model, options)
        self._calibrations = np.array([region.calibration for region in self._model.regions])
        if options.roads and not self._model.has_roads:
            raise RooftraceError("The model was trained without roads. Leave out --roads.")
        mosaics = open_imagery(images, self._model.pixel_size_m, options.reading)
        self.rasters = [raster for mosaic in mosaics for raster in mosaic.rasters]
        self.frame = self.rasters[0].georeference.frame
        self.layers = ["buildings", "roads"] if options.roads else ["buildings"]
        if area is None:
            self.surveys = [Survey(mosaic) for mosaic in mosaics]
            return
        area = area.as_area()
        surveys = (Survey(mosaic, shapely.union_all(area.on_grid(mosaic.grid, self.frame))) for mosaic in mosaics)
        self.surveys = [survey for survey in surveys if survey.blocks]
        if not self.surveys:
            raise RooftraceError(
                f"The area in {area.name} does not overlap {self.rasters[0].name}. Check its place and its CRS."
            )

    def features(
        self, progress: Progress | None = None, on_patch: Callable[[Patch], None] | None = None
    ) -> Iterator[Features]:
        done, total = 0, sum(len(survey.blocks) for survey in self.surveys)

        def on_block(roads: RoadMap, block: Window, patch: Patch | None) -> None:
            nonlocal done
            done += 1
            if patch and self._options.roads:
                roads.add(block, patch)
            if patch and on_patch:
                on_patch(patch)
            if progress:
                progress(done, max(done, total))

        for survey in self.surveys:
            roads = RoadMap(survey.block_px)
            for found in survey.footprints(
                partial(self._predictor, survey.mosaic),
                self._model.regions,
                self._options.outlines,
                partial(on_block, roads),
            ):
                yield self._buildings(survey.mosaic, found)
            if self._options.roads:
                lines = roads.centrelines()
                if survey.area is not None:
                    lines = shapely.get_parts(shapely.intersection(lines, survey.area))
                    lines = lines[shapely.length(lines) > 0]
                length_m = shapely.length(lines) * np.sqrt(
                    survey.mosaic.grid.pixel_area_m2(shapely.bounds(lines)[:, 0])
                )
                yield Features("roads", survey.mosaic, lines, {"length_m": length_m.round(1)})

    def _buildings(self, mosaic: Mosaic, found: Footprints) -> Features:
        area_m2 = (
            shapely.area(found.polygons) * mosaic.grid.pixel_area_m2(shapely.bounds(found.polygons)[:, 0])
        ).round(2)
        fields = {
            "confidence": confidence(found.evidence, self._calibrations[found.regions]).round(3),
            "area_m2": area_m2,
            "size_class": size_class(area_m2),
            "region": np.array([region.name for region in self._model.regions], object)[found.regions],
        }
        return Features("buildings", mosaic, found.polygons, fields)
