"""The sweep over a mosaic's blocks, in threads and in flat memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import TypeVar

import cv2
import numpy as np
import shapely

from .blocks import BLOCK_PX, Patch
from .grid import Window
from .imagery import Mosaic
from .model import Region
from .options import Outlines
from .outlines import Footprints, outline, settled
from .raster import close_rasters
from .seams import Sheet, Stitcher
from .vectors import polygons

Task = TypeVar("Task")
Result = TypeVar("Result")
BlockFunction = Callable[[Window], Patch | None]

WORKERS = min(cv2.getNumberOfCPUs(), 16) + 1
"""The network uses every core by itself. Past this many, the threads around it would only add memory."""


@dataclass
class Survey:
    """With an area, in pixels of the grid, it finds the buildings that touch the area."""

    mosaic: Mosaic
    area: shapely.Geometry | None = None
    block_px: int = BLOCK_PX
    workers: int = WORKERS
    blocks: list[Window] = field(init=False)

    def __post_init__(self) -> None:
        covered = shapely.get_parts(self.mosaic.footprints)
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
            close_rasters()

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
