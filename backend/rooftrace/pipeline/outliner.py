"""Outlines the roofs that clicks and boxes point at, on one mosaic. All in pixels of its grid."""

from collections import OrderedDict

import cv2
import numpy as np
import shapely

from rooftrace.geo.grid import Window
from rooftrace.imagery.mosaic import Mosaic
from rooftrace.imagery.stretch import brightened
from rooftrace.inference.prediction import Predictor
from rooftrace.inference.prompting import embedded
from rooftrace.model.segment_anything import INPUT_PX
from rooftrace.vectorize.candidates import Prompt, View, ranked
from rooftrace.vectorize.party_walls import share_walls
from rooftrace.vectorize.squaring import square

CELL_PX, MARGIN_PX = 192, 64
"""Each cell of a lattice on the ground has one view, which reaches this far beyond it."""
WIDER_VIEWS_PX = (768, 2048)
"""For a roof that its cell's view does not hold."""
VIEWS_KEPT = 36
"""Of 5 MB each."""


class Outliner:
    def __init__(self, mosaic: Mosaic, predictor: Predictor) -> None:
        self.mosaic = mosaic
        self._predictor = predictor
        self._views: OrderedDict[Window, View] = OrderedDict()

    def view(self, window: Window) -> View:
        self._views[window] = self._views.pop(window) if window in self._views else self._view(window)
        if len(self._views) > VIEWS_KEPT:
            self._views.popitem(last=False)
        return self._views[window]

    def prepare(self, area: Window) -> bool:
        """One more of the views that clicks in the area need. False if all that are kept are ready."""
        for window in self._windows_in(area):
            ready = window in self._views
            self.view(window)
            if not ready:
                return True
        return False

    def _windows_in(self, area: Window) -> list[Window]:
        """From its middle outwards."""
        middle = np.add(area.bounds[:2], area.bounds[2:]) / 2
        near = Window.around(*middle, *middle).grown(round(VIEWS_KEPT**0.5 * CELL_PX))
        cells = filter(self.mosaic.covers, (area & near).cells(CELL_PX))
        cells_in_order = sorted(cells, key=lambda cell: np.hypot(*(np.add(cell.bounds[:2], CELL_PX / 2) - middle)))
        return [cell.grown(MARGIN_PX) for cell in cells_in_order[: VIEWS_KEPT - len(WIDER_VIEWS_PX)]]

    def outlines(self, prompt: Prompt, missed: bool = False) -> np.ndarray:
        """Traced polygons, the likeliest first. A `missed` roof is one that detection did not get right."""
        found = np.empty(0, object)
        for window in windows_for(prompt):
            whole, local = shapely.box(*window.grown(-2).bounds), prompt.moved(origin := window.bounds[:2])
            if not shapely.contains_xy(whole, prompt.points).all():
                continue
            found = ranked(self.view(window).candidates(local), local, missed)
            found = shapely.transform(found, lambda points, origin=origin: points + origin)
            if not len(found) or whole.contains(found[0]):
                break
        return found

    def _view(self, window: Window) -> View:
        side_px, probabilities = window.shape[0], np.zeros((*window.shape, 3), np.uint8)
        picture = self.mosaic.zoomed(zoom := -(-INPUT_PX // side_px)).read(window.scaled(zoom))
        rgb = cv2.resize(brightened(picture.rgb, picture.valid), (INPUT_PX,) * 2, interpolation=cv2.INTER_AREA)
        if patch := self._predictor(self.mosaic, window):
            probabilities[patch.window.within(window)] = patch.probabilities
        return View(embedded(rgb, side_px), probabilities, picture.valid[::zoom, ::zoom])


def windows_for(prompt: Prompt) -> list[Window]:
    """Ever wider views. Further clicks on a roof leave its first view the same."""
    col, row = np.floor(prompt.points[0] if prompt.box is None else prompt.box.centroid.coords[0]).astype(int).tolist()
    [cell] = Window(row, col, row + 1, col + 1).cells(CELL_PX)
    return [cell.grown(MARGIN_PX), *(cell.grown((side_px - CELL_PX) // 2) for side_px in WIDER_VIEWS_PX)]


def fitted(outline: shapely.Polygon, neighbours: np.ndarray) -> shapely.Polygon:
    """Squared, and made to meet its neighbours, which stay as they are. It is empty if they leave it no room."""
    return share_walls(np.append(neighbours, squared(np.array([outline]))), firm=len(neighbours))[-1]


def squared(outlines: np.ndarray) -> np.ndarray:
    """Any polygons, also ones that were drawn by hand."""
    return square(shapely.segmentize(outlines, 1.5))
