"""One detection, from imagery to layers: the path that every interface takes."""

import hashlib
import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import shapely

from rooftrace.analysis.heights import Heights
from rooftrace.errors import Message, RooftraceError, Term
from rooftrace.extras import require
from rooftrace.geo.grid import Grid, Window
from rooftrace.geo.vectors import Layer
from rooftrace.imagery.elevation import Elevation
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.imagery.sources import open_imagery
from rooftrace.imagery.versions import version_of
from rooftrace.inference.blocks import Patch
from rooftrace.inference.prediction import Predictor
from rooftrace.model.catalogue import catalogue_for
from rooftrace.model.downloads import check_downloaded
from rooftrace.options import Options, Progress, Source
from rooftrace.output.features import Features, schema_of, size_fields
from rooftrace.vectorize.buildings import confidence
from rooftrace.vectorize.outlines import Footprints
from rooftrace.vectorize.roads import RoadMap

from .journal import Journal
from .sweep import BlockFunction, Draw, Sweep

log = logging.getLogger(__name__)


class Detection:
    """Making one checks all the input, quickly. `features` does the work.

    With `grid`, all the imagery is put on that one. The area is grown by `margin_m`. With `everywhere`, the
    network also runs where the scout sees no roof.
    """

    def __init__(
        self, images: Iterable[Source], options: Options, area: Layer | None = None, grid: Grid | None = None,
        margin_m: float = 0.0, everywhere: bool = False,
    ) -> None:  # fmt: skip
        self._options = options
        self._catalogue = catalogue_for(options)
        self._roofs_only = not (options.roads or everywhere)
        self._predictor = Predictor(self._catalogue, options.device, self._roofs_only)
        self._used: set[int] = set()
        for model, _ in self._catalogue:
            if options.roads and not model.has_roads:
                raise RooftraceError(t"The model was trained without roads. Detect without {Term.ROADS}.")
            if not options.scheduler:  # The workers have downloads of their own.
                check_downloaded(model)
        mosaics = open_imagery(images, self._catalogue[0].model.inputs.pixel_size_m, options.reading)
        self.rasters = [raster for mosaic in mosaics for raster in mosaic.rasters]
        if grid and grid != mosaics[0].grid and (grid.zone is None) == (mosaics[0].grid.zone is None):
            mosaics = [Mosaic(self.rasters, grid)]
        self.frame, self.name = mosaics[0].frame, self.rasters[0].name
        self._heights = _heights_for(options, mosaics)
        self._level = self._measured = 0
        self.elevation_inputs = (
            [file for model in vars(self._heights).values() if model for file in model.inputs] if self._heights else []
        )
        self.layers = {"buildings": schema_of("buildings", *["heights"] * bool(self._heights))}
        self.layers |= {"roads": schema_of("roads")} if options.roads else {}
        if area is None:
            self.sweeps = [Sweep(mosaic) for mosaic in mosaics]
            return
        area = area.as_area()
        zones = (shapely.union_all(area.on_grid(mosaic.grid, self.frame, mosaic.extent)) for mosaic in mosaics)
        margin_px = margin_m / mosaics[0].grid.pixel_size_m
        sweeps = map(Sweep, mosaics, (zone.buffer(margin_px) if margin_px else zone for zone in zones), strict=True)
        self.sweeps = [sweep for sweep in sweeps if sweep.blocks]
        if not self.sweeps:
            raise RooftraceError(
                f"The area in {area.name} does not overlap {self.rasters[0].name}. Check its place and its CRS."
            )

    @property
    def block_count(self) -> int:
        return sum(len(sweep.blocks) for sweep in self.sweeps)

    def facts(self) -> object:
        """All that the blocks' probabilities depend on."""
        options = self._options
        sources = sorted(Path(str(files("rooftrace"))).rglob("*.py"))
        code = [hashlib.sha256(file.read_bytes()).hexdigest() for file in sources]
        regions = [(model.checksum, region.name) for model, region in self._catalogue]
        choices = options.quality, options.device, self._roofs_only, asdict(options.reading)
        grids = [sweep.mosaic.grid.zone for sweep in self.sweeps]
        return code, regions, choices, grids, list(map(version_of, self.rasters))

    def features(
        self, progress: Progress | None = None, on_patch: Callable[[Patch], None] | None = None,
        journal: Journal | None = None,
    ) -> Generator[Features]:  # fmt: skip
        with self._block_functions() as (functions, draw):
            if journal:
                functions = [partial(journal.recall, index, predict) for index, predict in enumerate(functions)]
            yield from self._features(functions, draw, progress, on_patch)
        if self._level:
            log.warning(
                "%d of %d buildings are level with their ground in %s, and were dropped. If they are real, it is a "
                "terrain model, or older than they are.", self._level, self._measured, self._heights.surface.name,  # type: ignore[union-attr]
            )  # fmt: skip

    @contextmanager
    def _block_functions(self) -> Iterator[tuple[list[BlockFunction], Draw | None]]:
        """One for each sweep, and what draws the outlines if that is not done here."""
        mosaics = [sweep.mosaic for sweep in self.sweeps]
        if not self._options.scheduler:
            yield [partial(self._predictor, mosaic) for mosaic in mosaics], None
            return
        require("cluster", "A cluster")
        from .cluster import Cluster

        device, style = self._options.device, self._options.outlines
        with closing(Cluster(self._options.scheduler, self._catalogue, device, self._roofs_only, mosaics)) as cluster:
            for sweep in self.sweeps:  # Our threads now only wait, each for one block.
                sweep.workers += 2 * cluster.threads
            yield [partial(cluster.predict, index) for index in range(len(mosaics))], partial(cluster.outline, style)

    def _features(
        self,
        functions: Sequence[BlockFunction],
        draw: Draw | None,
        progress: Progress | None,
        on_patch: Callable[[Patch], None] | None,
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

        for sweep, predict in zip(self.sweeps, functions, strict=True):
            roads = RoadMap(sweep.block_px)
            regions = self._predictor.regions
            for found in sweep.footprints(predict, regions, self._options.outlines, partial(on_block, roads), draw):
                self._note_regions(found)
                yield self._buildings(sweep.mosaic, found)
            if self._options.roads:
                lines = roads.centrelines()
                if sweep.area is not None:
                    lines = shapely.get_parts(shapely.intersection(lines, sweep.area))
                    lines = lines[shapely.length(lines) > 0]
                length_m = shapely.length(lines) * np.sqrt(sweep.mosaic.grid.pixel_area_m2(shapely.bounds(lines)[:, 0]))
                yield Features("roads", sweep.mosaic.grid, lines, {"length_m": length_m.round(1)})

    def _note_regions(self, found: Footprints) -> None:
        for index in set(found.regions.tolist()) - self._used:
            self._used.add(index)
            model, region = self._catalogue[index]
            if (model.quality, self._options.quality) == ("fast", "best") and self._options.model is None:
                log.warning(
                    Message(
                        t"The region {region.name!r} was taught for the fast model only, so that detects there. "
                        t"Teach it again with {Term.QUALITY} set to best."
                    )
                )

    def _buildings(self, mosaic: Mosaic, found: Footprints) -> Features:
        regions = self._predictor.regions
        calibrations = np.array([region.calibration for region in regions])
        fields = size_fields(found.polygons, mosaic.grid) | {
            "confidence": confidence(found.evidence, calibrations[found.regions]).round(3),
            "region": np.array([region.name for region in regions], object)[found.regions],
            "origin": np.full(len(found.polygons), "detected", object),
            "at_edge": found.at_edge,
        }
        if not self._heights:
            return Features("buildings", mosaic.grid, found.polygons, fields)
        height_m, ground_m = self._heights.measure(found.polygons, mosaic.grid)
        fields |= {"height_m": height_m.round(2), "ground_m": ground_m.round(2)}
        kept = ~self._heights.are_level(height_m)
        self._level, self._measured = self._level + int((~kept).sum()), self._measured + len(kept)
        return Features("buildings", mosaic.grid, found.polygons[kept], {k: each[kept] for k, each in fields.items()})


def _heights_for(options: Options, mosaics: Sequence[Mosaic]) -> Heights | None:
    if not options.surface:
        return None
    models = [Elevation(source) for source in (options.surface, options.terrain) if source]
    for model in models:
        if not any(shapely.intersects(model.coverage(mosaic.grid), mosaic.coverages).any() for mosaic in mosaics):
            raise RooftraceError(
                f"{model.name} does not overlap {mosaics[0].rasters[0].name}. Check its place and its CRS."
            )
    if options.surface == options.terrain:
        raise RooftraceError(f"{models[0].name} is given as both surface and terrain. Give it as the surface alone.")
    return Heights(*models)
