"""Distillation: trained networks fill in, with soft targets, whatever the labels leave unknown.

Such a network sees each tile once, clean. The student must give the same answers on distorted crops of it.
"""

import hashlib
from pathlib import Path

import cv2
import numpy as np
import torch

from rooftrace.files import replacing
from rooftrace.geo.grid import Window
from rooftrace.imagery.raster import NO_DATA_GREY
from rooftrace.inference.runtime import STRIDE_PX
from rooftrace.model.channels import BUILDING, EDGE, ROAD
from rooftrace.vectorize.buildings import split
from rooftrace_training.data.tiles import AREA, PIXEL_SIZE_M, Tile, area_target

from .architectures import WEIGHTS, load_trained, segmenter_of

MIN_BOX_FILLING = 0.2
"""Where less of a box is taken for roof, the building was missed, and the miss is not handed on."""
BOXED_ODDS = 2.5
"""A box holds a building, so the odds of roof in it are this much higher than they look."""
TURNS = ((0, False), (1, True), (2, False), (3, True))
"""Quarter turns, and whether mirrored. A `turned` teacher averages its answers to them all."""


class Teacher:
    """A finished run. Its answers are kept in its folder, so that resuming and other students get them for free."""

    def __init__(self, run: Path, device: torch.device, turned: bool) -> None:
        self._segment = segmenter_of(*load_trained(run), device)
        self._turns = TURNS if turned else TURNS[:1]
        with (run / WEIGHTS).open("rb") as weights:
            self._answers = (
                run / f"answers-{hashlib.file_digest(weights, 'sha256').hexdigest()[:12]}-{len(self._turns)}"
            )
        self._answers.mkdir(exist_ok=True)

    def __call__(self, tile: Tile) -> tuple[np.ndarray, ...]:
        """Building, edge and road, from 0 to 255."""
        stored = self._answers / f"{hashlib.sha256(tile.rgb.tobytes()).hexdigest()[:24]}.npy"
        if stored.exists():
            answer = np.load(stored)
        else:
            with replacing(stored) as draft:
                np.save(draft, answer := self._answer(tile))
        return cv2.split(cv2.resize(answer, tile.valid.shape[::-1], interpolation=cv2.INTER_LINEAR))

    def _answer(self, tile: Tile) -> np.ndarray:
        """At half the network's resolution."""
        height, width = (2 * max(1, round(side * tile.pixel_size_m / PIXEL_SIZE_M / 2)) for side in tile.valid.shape)
        rgb = np.full((*Window(0, 0, height, width).snapped(STRIDE_PX).shape, 3), NO_DATA_GREY, np.uint8)
        rgb[:height, :width] = cv2.resize(tile.rgb, (width, height), interpolation=cv2.INTER_LINEAR)
        total = np.zeros((3, height // 2, width // 2), np.float32)
        for turns, mirrored in self._turns:
            answer = self._segment(np.ascontiguousarray(np.rot90(rgb[::-1] if mirrored else rgb, turns)))
            answer = np.rot90(answer, -turns, (1, 2))
            total += (answer[:, ::-1] if mirrored else answer)[:, : height // 2, : width // 2]
        return cv2.merge([cv2.convertScaleAbs(plane, alpha=255 / len(self._turns)) for plane in total])


def teach_roads(teacher: Teacher, tile: Tile) -> None:
    if (unknown := tile.valid & (tile.known[..., ROAD] < 128)).any():
        # A road network has met few warehouses, and takes their dark roofs for asphalt.
        _fill(tile, ROAD, np.minimum(teacher(tile)[ROAD], 255 - tile.targets[..., BUILDING]), unknown)


def teach_buildings(teacher: Teacher, share: float, tile: Tile) -> None:
    """Where there are labels, the teacher has a `share` in the targets: it is spared many of the labels' slips."""
    no_roofs, no_edges = (tile.valid & (tile.known[..., channel] < 128) for channel in (BUILDING, EDGE))
    if not (share or no_edges.any()):
        return
    building, edge, _ = teacher(tile)
    if tile.boxed:
        levels = np.arange(256)
        building = cv2.LUT(building, (255 * BOXED_ODDS * levels / (255 + (BOXED_ODDS - 1) * levels)).astype(np.uint8))
        building[~no_roofs] = edge[~no_roofs] = tile.targets[..., BUILDING] = 0
        _, boxes = cv2.connectedComponents(no_roofs.view(np.uint8))
        filling = (
            np.bincount(boxes[no_roofs], building[no_roofs], 1) / 255 / np.bincount(boxes[no_roofs], None, 1).clip(1)
        )
        no_roofs = no_edges = no_roofs & (filling >= MIN_BOX_FILLING)[boxes]
    if no_roofs.any() and not tile.targets[..., AREA].any():
        numbers = split(building, edge)
        tile.targets[..., AREA] = area_target(numbers, np.bincount(numbers.ravel())[1:] * tile.pixel_size_m**2)
        tile.known[no_roofs & (numbers > 0), AREA] = 255
    for channel, answer, unknown in ((BUILDING, building, no_roofs), (EDGE, edge, no_edges)):
        if share:
            labels = cv2.extractChannel(tile.targets, channel)
            tile.targets[..., channel] = cv2.addWeighted(labels, 1 - share, answer, share, 0)
        _fill(tile, channel, answer, unknown)


def _fill(tile: Tile, channel: int, answer: np.ndarray, unknown: np.ndarray) -> None:
    np.copyto(tile.targets[..., channel], answer, where=unknown)
    np.copyto(tile.known[..., channel], 255, where=unknown)
