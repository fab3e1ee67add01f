"""One detection, from imagery to layers: the path that every interface takes."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from .blocks import Patch
from .buildings import confidence
from .errors import RooftraceError
from .extras import require
from .features import Features
from .grid import Window
from .home import current_model
from .imagery import Mosaic, open_imagery
from .journal import Journal
from .model import load_model
from .options import Options, Source
from .outlines import Footprints
from .prediction import Predictor
from .roads import RoadMap
from .sizes import size_class
from .survey import BlockFunction, Survey
from .vectors import Layer
from .versions import version_of

Progress = Callable[[int, int], None]
"""Gets the number of finished blocks and of all blocks."""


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

    @property
    def block_count(self) -> int:
        return sum(len(survey.blocks) for survey in self.surveys)

    def facts(self) -> object:
        """All that the blocks' probabilities depend on."""
        options = self._options
        code = [hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(Path(__file__).parent.glob("*.py"))]
        choices = options.region, options.quality, options.device, asdict(options.reading)
        grids = [survey.mosaic.grid.zone for survey in self.surveys]
        return code, self._model.checksum, choices, grids, list(map(version_of, self.rasters))

    def features(
        self, progress: Progress | None = None, on_patch: Callable[[Patch], None] | None = None,
        journal: Journal | None = None,
    ) -> Generator[Features, None, None]:  # fmt: skip
        with self._block_functions() as functions:
            if journal:
                functions = [partial(journal.recall, index, predict) for index, predict in enumerate(functions)]
            yield from self._features(functions, progress, on_patch)

    @contextmanager
    def _block_functions(self) -> Iterator[list[BlockFunction]]:
        """One for each survey."""
        mosaics = [survey.mosaic for survey in self.surveys]
        if not self._options.scheduler:
            yield [partial(self._predictor, mosaic) for mosaic in mosaics]
            return
        require("cluster", "--scheduler")
        from .cluster import Cluster

        with closing(Cluster(self._options.scheduler, self._model, self._options, mosaics)) as cluster:
            for survey in self.surveys:  # Our threads now only wait, each for one block.
                survey.workers += 2 * cluster.threads
            yield [partial(cluster.predict, index) for index in range(len(mosaics))]

    def _features(
        self, functions: Sequence[BlockFunction], progress: Progress | None, on_patch: Callable[[Patch], None] | None
    ) -> Iterator[Features]:
        done, total = 0, self.block_count

        def on_block(roads: RoadMap, block: Window, patch: Patch | None) -> None:
            nonlocal done
            done += 1
            if patch and self._options.roads:
                roads.add(block, patch)
            if patch and on_patch:
                on_patch(patch)
            if progress:
                progress(done, max(done, total))

        for survey, predict in zip(self.surveys, functions, strict=True):
            roads = RoadMap(survey.block_px)
            for found in survey.footprints(
                predict,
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
                yield Features("roads", survey.mosaic.grid, lines, {"length_m": length_m.round(1)})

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
        return Features("buildings", mosaic.grid, found.polygons, fields)
