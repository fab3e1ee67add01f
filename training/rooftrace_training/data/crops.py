"""Batches of random crops. A batch depends only on the seed, the step and the process, so resuming repeats nothing."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np
import torch

from rooftrace.imagery.raster import NO_DATA_GREY
from rooftrace.model.channels import BUILDING, EDGE, ROAD

from .augmentation import as_from_orbit, recoloured, repainted
from .bare_ground import draw_bare_ground
from .tiles import AREA, AREA_STEPS_PER_DOUBLING, PIXEL_SIZE_M, Tile

SPOT_STEP_PX = 8


class Batch(NamedTuple):
    """Bytes, as (crops, height, width, channels). Targets have half the resolution, as the network's outputs do."""

    rgb: torch.Tensor
    targets: torch.Tensor
    known: torch.Tensor


class _Spots:
    """Points of a place to centre crops on, as (tile, row, column)."""

    def __init__(self, tiles: Sequence[Tile]) -> None:
        self.tiles = tiles
        coarse = np.s_[::SPOT_STEP_PX, ::SPOT_STEP_PX]
        known = [tile.known[coarse].max(axis=2) > 0 for tile in tiles]
        roofs = [tile.targets[coarse][..., [BUILDING, EDGE]].max(axis=2) > 127 for tile in tiles]
        self.anywhere = self._of(known if any(map(np.any, known)) else [tile.valid[coarse] for tile in tiles])
        self.on_buildings = self._of(list(map(np.logical_and, roofs, known, strict=True)))

    @staticmethod
    def _of(masks: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(
            [np.insert(np.argwhere(mask) * SPOT_STEP_PX, 0, i, axis=1) for i, mask in enumerate(masks)]
        )


class Crops(torch.utils.data.Dataset[Batch]):
    """Indexed by step. `places` holds the tiles of each place. The other arguments are as in a recipe."""

    def __init__(
        self, places: Sequence[Sequence[Tile]], weights: Sequence[float], crops_px: Sequence[int], batch_px: int,
        augmentation: Literal["plain", "strong"], seed: int, rank: int = 0, bare_ground: float = 0.0,
    ) -> None:  # fmt: skip
        self._places = [_Spots(tiles) for tiles in places]
        self._shares = np.array(weights) / sum(weights)
        self._crops_px = crops_px
        self._batch_px = batch_px
        self._augmentation = augmentation
        self._seed = seed
        self._rank = rank
        self._bare_ground = bare_ground

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._seed, self._rank, step])
        size_px = self._crops_px[step % len(self._crops_px)]
        crops = [self._example(size_px, rng) for _ in range(max(2, round(self._batch_px / size_px**2)))]
        half = (size_px // 2, size_px // 2)
        return Batch(
            torch.from_numpy(np.stack([crop.rgb for crop in crops])),
            torch.from_numpy(
                np.stack([cv2.resize(crop.targets, half, interpolation=cv2.INTER_AREA) for crop in crops])
            ),
            torch.from_numpy(np.stack([cv2.resize(crop.known, half, interpolation=cv2.INTER_AREA) for crop in crops])),
        )

    def _example(self, size_px: int, rng: np.random.Generator) -> Tile:
        crop = self._cut(size_px, rng)
        if self._bare_ground and rng.random() < self._bare_ground:
            _lay_bare_ground(crop, rng)
        if self._augmentation == "plain":
            crop.rgb = recoloured(crop.rgb, rng, 0.7)
        else:
            if rng.random() < 0.15:
                _paste_roofs(self._cut(size_px, rng), crop, rng)
            if rng.random() < 0.15:
                crop.rgb = repainted(crop.rgb, crop.targets[..., BUILDING] / np.float32(255), rng)
            crop.rgb = as_from_orbit(recoloured(crop.rgb, rng, rng.uniform(0.3, 1.1)), rng)
        if not crop.valid.all():
            crop.rgb[~crop.valid] = NO_DATA_GREY
        return crop

    def _cut(self, size_px: int, rng: np.random.Generator) -> Tile:
        """A crop at any rotation, mirrored or not, and at a slightly wrong scale."""
        place = self._places[rng.choice(len(self._places), p=self._shares)]
        spots = place.on_buildings if len(place.on_buildings) and rng.random() < 0.7 else place.anywhere
        index, row, col = spots[rng.integers(len(spots))]
        tile = place.tiles[index]
        zoom = np.exp(rng.uniform(-0.35, 0.3))
        if self._augmentation == "strong" and rng.random() < 0.06:
            zoom *= rng.uniform(1.4, 2.2)  # Labelled warehouses are rare: make some out of smaller roofs.
        angle = rng.uniform(0, 2 * np.pi)
        stretch = np.exp(rng.normal(0, 0.06))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn * (stretch * rng.choice([-1, 1]), 1 / stretch) * PIXEL_SIZE_M / tile.pixel_size_m / zoom
        sides = np.array(tile.valid.shape[::-1])
        inset = np.minimum(0.35 * size_px * PIXEL_SIZE_M / tile.pixel_size_m / zoom, sides / 2)
        centre = np.clip((col, row) + rng.uniform(-0.3, 0.3, 2) * size_px, inset, sides - inset)
        warp = np.column_stack([linear, centre - linear.sum(axis=1) * size_px / 2])
        # Mostly mirror the tile to fill the crop. Sometimes let it end, as rasters do.
        border = cv2.BORDER_REFLECT if rng.random() < 0.75 else cv2.BORDER_CONSTANT
        rgb, valid, targets, known = (
            cv2.warpAffine(plane, warp, (size_px, size_px), None, interpolation | cv2.WARP_INVERSE_MAP, mode)
            for plane, interpolation, mode in (
                (tile.rgb, cv2.INTER_CUBIC if rng.random() < 0.5 else cv2.INTER_LINEAR, cv2.BORDER_REFLECT),
                (tile.valid.view(np.uint8), cv2.INTER_NEAREST, border),
                (tile.targets, cv2.INTER_LINEAR, cv2.BORDER_REFLECT),
                (tile.known, cv2.INTER_NEAREST, border),
            )
        )
        targets[..., AREA] = (targets[..., AREA] + 2 * AREA_STEPS_PER_DOUBLING * np.log2(zoom)).clip(0, 255)
        return Tile(rgb, valid.view(bool), targets, known, PIXEL_SIZE_M)


def _paste_roofs(donor: Tile, crop: Tile, rng: np.random.Generator) -> None:
    """Set the donor's buildings, with a rim of their own ground and shadow, on the crop's free ground."""
    reach_px = 2 * int(rng.integers(2, 6)) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach_px, reach_px))
    count, groups = cv2.connectedComponents(cv2.dilate((donor.targets[..., BUILDING] > 127).view(np.uint8), disc))
    taken = (crop.targets[..., BUILDING] > 64) | (crop.known[..., BUILDING] == 0) | (donor.known[..., BUILDING] == 0)
    fits = np.bincount(groups[taken], minlength=count) == 0
    fits[0] = False
    pasted = fits[groups]
    blend = cv2.GaussianBlur(pasted.astype(np.float32), (3, 3), 0)
    crop.rgb = cv2.blendLinear(donor.rgb, crop.rgb, blend, 1 - blend)
    crop.targets[pasted], crop.known[pasted] = donor.targets[pasted], donor.known[pasted]
    crop.known[pasted, ROAD] = 0


def _lay_bare_ground(crop: Tile, rng: np.random.Generator) -> None:
    """A field, a river or snow in place of the crop's own ground. Buildings that it would cut keep their yards."""
    rgb, laid = draw_bare_ground(len(crop.rgb), rng)
    reach_px = 2 * int(rng.integers(5, 12)) + 1
    roofs = (crop.targets[..., BUILDING] > 64) | (crop.known[..., BUILDING] == 0)
    yards = cv2.dilate(roofs.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach_px, reach_px)))
    count, groups = cv2.connectedComponents(yards)
    spared = np.bincount(groups[~laid], minlength=count) > 0
    spared[0] = False
    laid &= ~spared[groups] & crop.valid
    blend = cv2.GaussianBlur(laid.astype(np.float32), (0, 0), rng.uniform(0.5, 2))
    crop.rgb = cv2.blendLinear(rgb, crop.rgb, blend, 1 - blend)
    crop.targets[laid], crop.known[laid] = 0, 255
    crop.known[laid, AREA] = 0
