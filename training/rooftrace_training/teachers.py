"""Distillation: trained networks fill in, with soft targets, whatever the labels leave unknown.

A teacher sees each tile once, clean. The student must give the same answers on distorted crops of it.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from rooftrace.files import replacing
from rooftrace.grid import Window
from rooftrace.raster import NO_DATA_GREY
from rooftrace.torch_runtime import TorchRuntime

from .architectures import WEIGHTS, load_run
from .tiles import BUILDING, PIXEL_SIZE_M, ROAD, Tile

VIEW_PX, MARGIN_PX = 256, 32
"""A transformer does best on views of about the size that it was trained on."""


class Teacher:
    """A finished run. Its answers are kept in its folder, so that resuming and other students get them for free."""

    def __init__(self, run: Path, channels: Sequence[int], device: torch.device) -> None:
        self._runtime = TorchRuntime(load_run(run), device)
        self._channels = channels
        with (run / WEIGHTS).open("rb") as weights:
            self._answers = run / f"answers-{hashlib.file_digest(weights, 'sha256').hexdigest()[:12]}"
        self._answers.mkdir(exist_ok=True)

    def fill_in(self, tile: Tile) -> None:
        unknown = {channel: tile.valid & (tile.known[..., channel] < 128) for channel in self._channels}
        if not any(pixels.any() for pixels in unknown.values()):
            return
        stored = self._answers / f"{hashlib.sha256(tile.rgb.tobytes()).hexdigest()[:24]}.npy"
        if not stored.exists():
            with replacing(stored) as draft:
                np.save(draft, self._answer(tile))
        answer = cv2.resize(np.load(stored), tile.valid.shape[::-1], interpolation=cv2.INTER_LINEAR)
        # A road teacher has met few warehouses, and takes their dark roofs for asphalt.
        answer[..., ROAD] = np.minimum(answer[..., ROAD], 255 - tile.targets[..., BUILDING])
        for channel, pixels in unknown.items():
            np.copyto(tile.targets[..., channel], answer[..., channel], where=pixels)
            np.copyto(tile.known[..., channel], 255, where=pixels)

    def _answer(self, tile: Tile) -> np.ndarray:
        """Building, edge and road, from 0 to 255, at half the network's resolution."""
        height, width = (2 * max(1, round(side * tile.pixel_size_m / PIXEL_SIZE_M / 2)) for side in tile.valid.shape)
        extent = Window(0, 0, height, width)
        padded = extent.snapped(2 * MARGIN_PX if min(height, width) > 2 * VIEW_PX else MARGIN_PX)
        rgb = np.full((*padded.shape, 3), NO_DATA_GREY, np.uint8)
        rgb[:height, :width] = cv2.resize(tile.rgb, (width, height), interpolation=cv2.INTER_LINEAR)
        answer = np.zeros((padded.bottom // 2, padded.right // 2, 3), np.uint8)
        for cell in extent.cells(VIEW_PX + MARGIN_PX):
            view = cell.grown(MARGIN_PX) & padded
            probabilities = self._runtime(rgb[view.within(padded)]).transpose(1, 2, 0)
            kept, seen = (
                Window(*(side // 2 for side in (w.top, w.left, w.bottom, w.right))) for w in (cell & padded, view)
            )
            answer[kept.top : kept.bottom, kept.left : kept.right] = np.round(255 * probabilities[kept.within(seen)])
        return answer[: height // 2, : width // 2]
