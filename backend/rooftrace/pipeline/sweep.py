"""The sweep over a mosaic's blocks, in threads and in flat memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np
import shapely

from rooftrace.errors import RooftraceError, Term
from rooftrace.geo.grid import Window, cells_meeting
from rooftrace.geo.vectors import polygons
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.imagery.raster import close_rasters
from rooftrace.inference.blocks import BLOCK_PX, Patch
from rooftrace.model.records import Region
from rooftrace.options import Outlines
from rooftrace.vectorize.outlines import Footprints, outline, settled
from rooftrace.vectorize.seams import Sheet, Stitcher

BlockFunction = Callable[[Window], Patch | None]
type Draw = Callable[[Sheet], tuple[Footprints, np.ndarray]]

MAX_KM2 = 100_000
"""That is a million blocks, whose list is all that grows with a run."""
WORKERS = min(cv2.getNumberOfCPUs(), 16) + 2
"""The network uses every core by itself. Past this many, the threads around it would only add memory."""


@dataclass
class Sweep:
    """With an area, in pixels of the grid, it finds the buildings that touch the area."""

    mosaic: Mosaic
    area: shapely.Geometry | None = None
    block_px: int = BLOCK_PX
    workers: int = WORKERS
    blocks: list[Window] = field(init=False)

    def __post_init__(self) -> None:
        covered = shapely.get_parts(self.mosaic.coverages)
        if self.area is not None:
            shapely.prepare(self.area)
            covered = polygons(shapely.get_parts(shapely.intersection(covered, self.area)))
        if (km2 := shapely.area(covered).sum() * self.mosaic.grid.pixel_size_m**2 / 1e6) > MAX_KM2:
            raise RooftraceError(
                t"{self.mosaic.rasters[0].name} covers {km2:,.0f} km2, and one run takes {MAX_KM2:,} at most. "
                t"Choose a part with {Term.AREA}."
            )
        self.blocks = sorted({block for part in covered for block in cells_meeting(part, self.block_px)})

    @property
    def extent(self) -> Window:
        return self.mosaic.extent if self.area is None else self.mosaic.extent & Window.around(*self.area.bounds)

    def footprints(
        self, predict: BlockFunction, regions: Sequence[Region], style: Outlines,
        on_block: Callable[[Window, Patch | None], None] = lambda block, patch: None, draw: Draw | None = None,
    ) -> Iterator[Footprints]:  # fmt: skip
        """`draw` does `outline`'s work elsewhere."""
        pool = ThreadPoolExecutor(self.workers)
        try:
            draw = draw or partial(outline, regions=regions, style=style)
            for found in settled(pool.map(draw, self._sheets(pool, predict, on_block), buffersize=self.workers)):
                yield found if self.area is None else found.where(shapely.intersects(self.area, found.polygons))
        finally:
            pool.shutdown(cancel_futures=True)
            close_rasters()

    def _sheets(
        self, pool: Executor, predict: BlockFunction, on_block: Callable[[Window, Patch | None], None]
    ) -> Iterator[Sheet]:
        stitcher = Stitcher(self.block_px, self.mosaic.covers)
        blocks = self.blocks
        while blocks:
            for block, patch in zip(blocks, pool.map(predict, blocks, buffersize=self.workers), strict=True):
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
