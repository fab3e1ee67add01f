"""Scores detected footprints against reference ones, by SpaceNet's rule: one to one, with an IoU above one half."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import shapely

from rooftrace.errors import RooftraceError
from rooftrace.geo.grid import Frame, Grid, Window
from rooftrace.geo.vectors import Layer, common_ground, polygons
from rooftrace.model.sizes import SIZE_CLASSES, size_class

log = logging.getLogger(__name__)

MIN_AREA_M2 = 1.8
MIN_IOU = 0.5

Scores = dict[str, float | int | None]


def match(found: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matches, best first: indices into `found`, indices into `wanted`, and IoU."""
    i, j = shapely.STRtree(wanted).query(found)
    # Most pairs are neighbours, whose boxes alone share too little.
    one, other = shapely.bounds(found)[i], shapely.bounds(wanted)[j]
    at_most = (np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])).prod(axis=1)
    possible = at_most > MIN_IOU * np.maximum(shapely.area(found)[i], shapely.area(wanted)[j])
    i, j = i[possible], j[possible]
    shared = shapely.area(shapely.intersection(found[i], wanted[j]))
    iou = shared / (shapely.area(found)[i] + shapely.area(wanted)[j] - shared)
    free_found, free_wanted, matches = set(i), set(j), []
    for pair in np.argsort(-iou)[: np.count_nonzero(iou > MIN_IOU)]:
        if i[pair] in free_found and j[pair] in free_wanted:
            free_found.remove(i[pair])
            free_wanted.remove(j[pair])
            matches.append(pair)
    return i[matches], j[matches], iou[matches]


def matched_iou(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each of `found`, the IoU of its match, or 0."""
    i, _, iou = match(found, wanted)
    return np.bincount(i, iou, len(found))


def f1(matches: float, found: int, wanted: int) -> float | None:
    return _ratio(2 * matches, found + wanted)


def score(found: np.ndarray, wanted: np.ndarray) -> Scores:
    """For valid polygons in metres. A score that nothing defines, such as the precision of no detections, is None."""
    found, wanted = map(_large_enough, (found, wanted))
    with ThreadPoolExecutor(3) as pool:
        matching = pool.submit(match, found, wanted)
        found_parts, wanted_parts = map(shapely.get_parts, pool.map(shapely.disjoint_subset_union_all, (found, wanted)))
        pairs = shapely.STRtree(wanted_parts).query(found_parts)
        halves = [(found_parts[a], wanted_parts[b]) for a, b in np.array_split(pairs, 2, axis=1)]
        shared = sum(pool.map(lambda half: shapely.area(shapely.intersection(*half)).sum(), halves))
    i, j, iou = matching.result()
    scores: Scores = {
        "f1": f1(len(i), len(found), len(wanted)),
        "precision": _ratio(len(i), len(found)),
        "recall": _ratio(len(i), len(wanted)),
        "iou": _ratio(shared, shapely.area(found_parts).sum() + shapely.area(wanted_parts).sum() - shared),
        "matched_iou": _ratio(iou.sum(), len(iou)),
    }
    sizes = size_class(shapely.area(np.concatenate([found, wanted])))
    hit_sizes = sizes[np.concatenate([i, len(found) + j])]
    scores |= {f"f1_{name}": _ratio(np.sum(hit_sizes == name), np.sum(sizes == name)) for name in SIZE_CLASSES}
    return scores | {"matched": len(i), "detected": len(found), "truth": len(wanted)}


@dataclass(frozen=True)
class Comparison:
    """Polygons on a grid of metres. `frame` is that of the detected layer."""

    found: np.ndarray
    wanted: np.ndarray
    grid: Grid
    frame: Frame

    def scores(self) -> Scores:
        return score(self.found, self.wanted)

    def verdicts(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The detected polygons and the missed ones, with their `status` and the `iou` of a match."""
        found, wanted = map(_large_enough, (self.found, self.wanted))
        i, j, matched_iou = match(found, wanted)
        shapes = np.concatenate([found, np.delete(wanted, j)])
        status, iou = np.full(len(shapes), "missing", object), np.zeros(len(shapes))
        status[: len(found)] = "new"
        status[i], iou[i] = "matched", matched_iou.round(3)
        parts, whole = shapely.get_parts(shapes, return_index=True)
        return parts, {"status": status[whole], "iou": iou[whole]}


def _large_enough(shapes: np.ndarray) -> np.ndarray:
    return shapes[shapely.area(shapes) >= MIN_AREA_M2]


def compare(detected: Layer, truth: Layer, area: Layer | None = None) -> Comparison:
    """With an area, both layers are cut to it first."""
    layers = [detected, truth] + ([area.as_area()] if area else [])
    filled = [layer for layer in layers if len(layer.shapes)]
    for layer in filled:
        if not len(polygons(layer.shapes)):
            raise RooftraceError(f"{layer.name} holds no polygons. Give a layer of building footprints.")
    metres, frame = common_ground(filled)
    found, wanted = (polygons(layer.on_grid(metres, frame)) for layer in (detected, truth))
    if (
        len(found)
        and len(wanted)
        and shapely.disjoint(*(shapely.box(*shapely.total_bounds(x)) for x in (found, wanted)))
    ):
        log.warning("%s and %s do not overlap. Check their CRS, and the order of x and y.", detected.name, truth.name)
    if area and len(both := np.concatenate([found, wanted])):
        near = Window.around(*shapely.total_bounds(both))
        ground = shapely.union_all(polygons(layers[-1].on_grid(metres, frame, near)))
        found, wanted = (_cut_to(shapes, ground) for shapes in (found, wanted))
        if not len(found) and not len(wanted) and len(filled) > 1:
            raise RooftraceError(
                f"No building of either layer lies in {area.name}. Check the area's place and its CRS."
            )
    return Comparison(found, wanted, metres, filled[0].frame_beside(frame) if filled else frame)


def _cut_to(shapes: np.ndarray, ground: shapely.Geometry) -> np.ndarray:
    shapely.prepare(ground)
    shapes = shapes[shapely.intersects(ground, shapes)]
    jutting = ~shapely.contains(ground, shapes)
    shapes[jutting] = shapely.intersection(shapes[jutting], ground)
    return polygons(shapes)


def _ratio(part: float, whole: float) -> float | None:
    return round(float(part / whole), 3) if whole else None
