"""Outlines from prompts, for both of their users: `outline`, with a layer of them, and the map tool, one by one."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
import pyarrow as pa
import shapely

from rooftrace.errors import RooftraceError
from rooftrace.geo.grid import Grid, Window
from rooftrace.geo.painting import painted
from rooftrace.geo.registers import Register
from rooftrace.geo.shapes import by_cell, middles
from rooftrace.geo.vectors import Layer, common_ground, polygons
from rooftrace.imagery.sources import open_imagery
from rooftrace.inference.prediction import Predictor
from rooftrace.inference.prompting import ON_ROOF
from rooftrace.model.catalogue import catalogue_for
from rooftrace.model.channels import BUILDING
from rooftrace.model.downloads import check_downloaded, check_fetched
from rooftrace.model.records import Inputs
from rooftrace.model.segment_anything import SAM
from rooftrace.options import Options, Progress, Source
from rooftrace.output.features import Features, Records, joined_fields, schema_of, size_fields
from rooftrace.vectorize.candidates import Prompt
from rooftrace.vectorize.party_walls import share_walls

from .outliner import CELL_PX, Outliner, fitted, squared, windows_for

log = logging.getLogger(__name__)

SAME_ROOF = 0.6
"""Two outlines are of one roof if this share of each lies in the other."""
MIN_ROOM = 0.3
"""An outline that its neighbours leave less of is not offered."""


class Outlining:
    """Making one checks the imagery and the download."""

    def __init__(self, images: Iterable[Source], options: Options) -> None:
        catalogue = catalogue_for(options)
        check_fetched(SAM, "clicks")
        for model, _ in catalogue:
            check_downloaded(model)
        mosaics = open_imagery(images, catalogue[0].model.inputs.pixel_size_m, options.reading)
        self.rasters, self.frame = [raster for mosaic in mosaics for raster in mosaic.rasters], mosaics[0].frame
        predictor = Predictor(catalogue, options.device)
        self._outliners = [Outliner(mosaic, predictor) for mosaic in mosaics]

    def schema(self, prompts: Register) -> pa.Schema:
        return _table(schema_of("outlines").empty_table(), prompts, np.empty(0, int)).schema

    def of_layer(self, prompts: Register, progress: Progress) -> Records:
        """A building for each row that is a point on a roof or a box around one, with the row's fields."""
        parts, numbers, done, on_imagery = [], [], 0, 0
        for outliner in self._outliners:
            mosaic, grid = outliner.mosaic, outliner.mosaic.grid
            marks, indices = prompts.layer.placed(grid, self.frame, mosaic.extent)
            shown = np.unique(shapely.STRtree(mosaic.coverages).query(marks, "intersects")[0])
            marks, rows, on_imagery = marks[shown], prompts.layer.rows[indices[shown]], on_imagery + len(shown)
            outlines, roof = np.full(len(marks), None), np.zeros(len(marks))
            for members in by_cell(marks, CELL_PX).values():
                for index in members:
                    prompt = _prompt_of(marks[index])
                    if len(found := outliner.outlines(prompt)):
                        outlines[index], roof[index] = found[0], _roof_in(found[0], outliner, prompt)
                progress(done := done + len(members), max(done, len(prompts.layer.shapes)))
            kept = shapely.is_geometry(outlines)
            shapes = _settled(outlines[kept])
            room = shapely.area(shapes) > 0
            fields = size_fields(shapes := shapes[room], grid)
            fields |= {"confidence": roof[kept][room].round(3), "origin": np.full(len(shapes), "drawn", object)}
            parts.append(Features("buildings", grid, shapes, fields).records(self.frame, schema_of("outlines")))
            numbers.append(rows[kept][room])
        if len(prompts.layer.shapes) and not on_imagery:
            raise RooftraceError(f"Nothing in {prompts.name} lies on {self.rasters[0].name}. Check its place and CRS.")
        order = np.argsort(rows := np.concatenate(numbers), stable=True)
        if missed := len(prompts.shapes) - len(np.unique(rows)):
            log.warning(
                "%d of the %d rows of %s are off the imagery, or point at nothing.",
                missed,
                len(prompts.shapes),
                prompts.name,
            )
        table = _table(pa.concat_tables(part.table for part in parts).take(order), prompts, rows[order])
        return Records("buildings", self.frame, np.concatenate([part.shapes for part in parts])[order], table)

    def prepare(self, view: Layer) -> bool:
        """Embed one more of the views that clicks within this layer's bounds need. False once there is none left."""
        for outliner in self._outliners:
            shapes = view.on_grid(outliner.mosaic.grid, self.frame, outliner.mosaic.extent)
            if len(shapes) and outliner.prepare(Window.around(*shapely.total_bounds(shapes))):
                return True
        return False

    def of_clicks(self, clicks: Layer, kinds: Sequence[int], neighbours: Layer, missed: bool) -> np.ndarray:
        """Footprints that fit the neighbours, the likeliest first, in the clicks' coordinates."""
        for outliner in self._outliners:
            grid, frame = outliner.mosaic.grid, clicks.frame_beside(self.frame)
            points = grid.from_map(frame, shapely.get_coordinates(clicks.shapes))
            if np.isfinite(points).all() and outliner.mosaic.covers(
                Window.around(*points.min(0), *points.max(0)).grown(1)
            ):
                near = polygons(neighbours.on_grid(grid, self.frame))
                traced = outliner.outlines(Prompt.of(points, np.array(kinds)), missed)
                shapes = np.array([fitted(each, near) for each in traced], object)
                shapes = shapes[shapely.area(shapes) > MIN_ROOM * shapely.area(traced)]
                return Features("", grid, shapes, {}).in_frame(frame)
        raise RooftraceError(f"{self.rasters[0].name} has no imagery there. Click on the image that the panel names.")


def squared_among(building: Layer, neighbours: Layer, unit_m: float) -> np.ndarray:
    """Its parts, squared and fitted. Without a CRS, a unit of the coordinates is `unit_m` long."""
    metres, frame = common_ground([building])
    grid, frame = Grid(metres.zone, Inputs().pixel_size_m), frame if building.crs else replace(frame, unit_m=unit_m)
    near = polygons(neighbours.on_grid(grid, frame))
    shapes = np.array([fitted(part, near) for part in polygons(building.on_grid(grid, frame))], object)
    return Features("", grid, shapes[shapely.area(shapes) > 0], {}).in_frame(frame)


def _table(own: pa.Table, prompts: Register, rows: np.ndarray) -> pa.Table:
    return joined_fields(own, [(prompts.fields_of(rows), len(rows), "_1")])


def _prompt_of(mark: shapely.Geometry) -> Prompt:
    if shapely.get_dimensions(mark) == 0:
        return Prompt(middles(np.array([mark])), np.array([ON_ROOF]))
    return Prompt.of_box(np.array(mark.bounds))


def _roof_in(outline: shapely.Polygon, outliner: Outliner, prompt: Prompt) -> float:
    window = windows_for(prompt)[0]
    return cv2.mean(outliner.view(window).probabilities, painted(np.array([outline]), window))[BUILDING] / 255


def _settled(outlines: np.ndarray) -> np.ndarray:
    """Squared and fitted to each other. Marks on one roof, as its flats' addresses are, get the same footprint."""
    if not len(outlines):
        return outlines
    _, first, copy_of = np.unique(shapely.to_wkb(outlines), return_index=True, return_inverse=True)
    outlines = outlines[first]
    area, leaders = shapely.area(outlines), np.arange(len(outlines))
    i, j = shapely.STRtree(outlines).query(outlines, "intersects")
    same = shapely.area(shapely.intersection(outlines[i], outlines[j])) > SAME_ROOF * np.maximum(area[i], area[j])
    for later, earlier in zip(i[same & (i > j)], j[same & (i > j)], strict=True):
        leaders[later] = leaders[earlier]
    leading, follows = np.unique(leaders, return_inverse=True)
    # A small roof that was asked for by itself is not swallowed by a larger outline.
    return share_walls(squared(outlines[leading]), smaller_first=True)[follows][copy_of]
