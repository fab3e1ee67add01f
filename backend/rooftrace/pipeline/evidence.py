"""The two sides of a comparison, and what each can say about a piece of ground. Shapes are on a grid of metres."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

import cv2
import numpy as np
import pyarrow as pa
import shapely

from rooftrace.geo.grid import Window
from rooftrace.geo.painting import painted
from rooftrace.geo.shapes import by_cell, hull_of, middles, scaled
from rooftrace.imagery.stretch import brightened
from rooftrace.inference.blocks import BLOCK_PX, Patch
from rooftrace.inference.likeness import CROP_PX, likeness
from rooftrace.model.channels import BUILDING
from rooftrace.options import Progress

from .detection import Detection

MIN_SHOWN = 0.8
"""Of a piece of ground, for the imagery to be believed about it."""
DETAIL_PX, SURROUNDINGS_PX, MIN_DETAIL = 3, 32, 4.3
"""Detail is how far grey values stray from a blurred copy. Clouds, their shadows and floods have little."""
VEILED_CHANCE = 0.3
LAYER_REACH_M = 200
"""A layer says nothing of the ground further than this outside the hull of its buildings."""


@dataclass
class Mapped:
    """A side that is a layer. It is taken to be right and complete."""

    shapes: np.ndarray

    def reaches(self, pieces: np.ndarray) -> np.ndarray:
        hull = hull_of(self.shapes).buffer(LAYER_REACH_M)
        shapely.prepare(hull)
        return shapely.intersects(hull, pieces) | hull.is_empty


@dataclass
class Imaged:
    """A side that is imagery. The probabilities wait in a temporary file, for the ground that needs a second look."""

    detection: Detection
    shapes: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    _spool: IO[bytes] = field(default_factory=tempfile.TemporaryFile)
    _stored: dict[Window, tuple[Window, int, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.mosaic = self.detection.sweeps[0].mosaic
        self._pixel_m = self.mosaic.grid.pixel_size_m

    def detect(self, progress: Progress) -> None:
        found = [features.shapes for features in self.detection.features(progress, self._store)]
        self.shapes = scaled(np.concatenate([self.shapes, *found]), self._pixel_m)

    def close(self) -> None:
        self._spool.close()

    def _store(self, patch: Patch) -> None:
        [block] = patch.window.cells(BLOCK_PX)
        packed = pa.Codec("zstd", 1).compress(cv2.extractChannel(patch.probabilities, BUILDING), asbytes=True)
        self._stored[block] = patch.window, self._spool.tell(), self._spool.write(packed)

    def look(self, pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each, the mean probability of roof, and the detail around it. NaN where too little of it has imagery."""
        (means, details), pieces = np.full((2, len(pieces)), np.nan), scaled(pieces, 1 / self._pixel_m)
        for members, around in self._groups(pieces):
            picture, building = self.mosaic.read(around), np.zeros(around.shape, np.uint8)
            valid, grey = picture.valid, cv2.cvtColor(brightened(picture.rgb, picture.valid), cv2.COLOR_RGB2GRAY)
            detail = cv2.absdiff(grey, cv2.GaussianBlur(grey, (0, 0), DETAIL_PX))
            for block in around.cells(BLOCK_PX):
                if block not in self._stored:
                    valid[(block & around).within(around)] = False
                elif shared := (window := self._stored[block][0]) & around:
                    building[shared.within(around)] = self._recalled(block)[shared.within(window)]
            for index in members:
                window = Window.around(*pieces[index].bounds).grown(1)
                inside, here = painted(pieces[[index]], window & around) > 0, (window & around).within(around)
                if (shown := inside & valid[here]).sum() >= MIN_SHOWN * max(inside.sum(), pieces[index].area, 1):
                    means[index] = building[here][shown].mean() / 255
                    near = (window.grown(SURROUNDINGS_PX) & around).within(around)
                    details[index] = detail[near][valid[near]].mean()
        return means, details

    def _recalled(self, block: Window) -> np.ndarray:
        window, start, length = self._stored[block]
        self._spool.seek(start)
        plane = pa.decompress(self._spool.read(length), window.shape[0] * window.shape[1], "zstd")
        return np.frombuffer(plane, np.uint8).reshape(window.shape)

    def _groups(self, pieces: np.ndarray) -> Iterator[tuple[np.ndarray, Window]]:
        """The pieces of each block that has imagery near, and a window around them."""
        for (col, row), members in by_cell(pieces, BLOCK_PX).items():
            near = Window(row, col, row + 1, col + 1).scaled(BLOCK_PX).grown(BLOCK_PX // 2)
            around = Window.around(*shapely.total_bounds(pieces[members])).grown(SURROUNDINGS_PX) & near
            if any(block in self._stored for block in around.cells(BLOCK_PX)):
                yield members, around

    def crop(self, piece: shapely.Geometry) -> tuple[np.ndarray, np.ndarray]:
        """The imagery around the middle of a piece of ground, and where in it the piece lies."""
        in_pixels = scaled(np.array([piece]), 1 / self._pixel_m)
        col, row = np.rint(middles(in_pixels)[0]).astype(int).tolist()
        picture = self.mosaic.read(Window(row, col, row, col).grown(CROP_PX // 2))
        return brightened(picture.rgb, picture.valid), painted(in_pixels, picture.window) * picture.valid


type Side = Mapped | Imaged


def only_in(having: Side, here: np.ndarray, lacking: Side, there: np.ndarray) -> np.ndarray:
    """An `analysis.changes.Judge`. `here` and `there` are the same pieces, as they lie on each of the sides.

    The numbers are round ones, chosen with `benchmarks.changes`.
    """
    if isinstance(lacking, Mapped):
        sure = _sigmoid((having.look(here)[0] - 0.74) / 0.04) if isinstance(having, Imaged) else 1.0
        return np.where(lacking.reaches(there), sure, np.nan)
    (roof, detail), area_m2 = lacking.look(there), shapely.area(there)
    if isinstance(having, Mapped):
        chances = (1 - roof) ** 6 * np.minimum(1, area_m2 / 15)  # The detector cannot vouch for the smallest.
    else:
        # Rubble often passes for a roof, but for a fainter one, and it looks nothing like the roof that was there.
        own = having.look(here)[0]
        left, alike = roof / np.maximum(own, 0.01), np.ones(len(here))
        for index in np.flatnonzero(left < 0.85):
            (first, mask), (second, _) = having.crop(here[index]), lacking.crop(there[index])
            alike[index] = likeness(first, second, mask)
        logits = (0.21 - alike) / 0.04 + (0.65 - left) / 0.2 + 0.8 * np.log2(np.clip(area_m2, 1, 400) / 150)
        chances = _sigmoid(logits) * _sigmoid((own - 0.6) / 0.04)
    return np.where((detail < MIN_DETAIL) & (roof < 0.5), VEILED_CHANCE, chances)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
