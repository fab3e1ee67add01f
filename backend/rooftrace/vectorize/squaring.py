"""Redraws traced outlines with straight walls, square where the evidence allows.

Each ring gets the cheapest description: the squared distances from its points to its walls, plus a price for each
wall. A wall along one of the building's two main directions is cheaper than an oblique one, so corners come out square
unless the points object. Dynamic programming finds the best walls, for all rings at once.
"""

from dataclasses import dataclass, replace

import numpy as np
import shapely

WALL_PRICE = 20.0
OBLIQUE_PRICE = 50.0
"""Both in square pixels, summed over the points of a ring, which are about a pixel apart."""
CANDIDATE_TOLERANCE_PX = 0.4
MAX_CANDIDATES = 600
MAX_CORNER_REACH_PX = 7.0
"""Two walls are extended to meet only this far from the traced line; otherwise a short wall joins them."""
ROUND_DEVIATION, MIN_ROUND_RADIUS_PX = 0.03, 6.0
ALONG, ACROSS, OBLIQUE = range(3)


@dataclass(frozen=True)
class _Rings:
    """The points of many rings end to end, as complex numbers. Each ring's last point repeats its first."""

    points: np.ndarray
    ring_of: np.ndarray
    first: np.ndarray
    sides: np.ndarray

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.first)

    def advanced(self, steps: int | np.ndarray) -> np.ndarray:
        """For each point, the one that many steps further round its ring."""
        first = self.first[self.ring_of]
        return self.points[first + (np.arange(len(first)) - first + steps) % self.sides[self.ring_of]]


def square(polygons: np.ndarray) -> np.ndarray:
    """Takes polygons from `tracing.trace`. One that cannot be redrawn faithfully is only simplified."""
    outlines, polygon_of = shapely.get_rings(polygons, return_index=True)
    coordinates, ring_of = shapely.get_coordinates(outlines, return_index=True)
    counts = np.bincount(ring_of)
    rings = _Rings(coordinates.view(complex)[:, 0], ring_of, np.cumsum(counts) - counts, counts - 1)

    # Work about each ring's centre, with its main direction along x, starting from a corner.
    centre = shapely.get_coordinates(shapely.centroid(shapely.polygons(outlines))).view(complex)[:, 0]
    direction = _main_direction(rings)
    rings = replace(rings, points=(rings.points - centre[ring_of]) / direction[ring_of])
    reach = np.abs(rings.points.real) + np.abs(rings.points.imag)
    furthest = np.flatnonzero(reach == np.maximum.reduceat(reach, rings.first)[ring_of])
    outermost = furthest[np.searchsorted(furthest, rings.first)]
    rings = replace(rings, points=rings.advanced((outermost - rings.first)[ring_of]))

    corners, corner_ring = _corners(rings)
    distance = np.abs(rings.points)
    radius = rings.total(distance) / counts
    deviation = np.sqrt(rings.total((distance - radius[ring_of]) ** 2) / counts)
    for ring in np.flatnonzero((radius >= MIN_ROUND_RADIUS_PX) & (deviation < ROUND_DEVIATION * radius)):
        count = 4 * int(np.clip(np.sqrt(radius[ring]) + 1, 4, 16))
        circle = radius[ring] * np.exp(2j * np.pi * np.arange(count) / count)
        others = corner_ring != ring
        corners, corner_ring = np.append(corners[others], circle), np.append(corner_ring[others], [ring] * count)

    order = np.argsort(corner_ring, kind="stable")
    order = order[np.bincount(corner_ring)[corner_ring[order]] >= 3]
    placed = (corners * direction[corner_ring] + centre[corner_ring])[order]
    redrawn = outlines.copy()
    if len(order):
        shapely.linearrings(np.column_stack([placed.real, placed.imag]), indices=corner_ring[order], out=redrawn)
    squared = shapely.polygons(redrawn, indices=polygon_of)
    failed = ~shapely.is_valid(squared) | (np.abs(shapely.area(squared) / shapely.area(polygons) - 1) > 0.3)
    failed[polygon_of[redrawn == outlines]] = True
    squared[failed] = shapely.simplify(polygons[failed], 1.0)
    return squared


def _main_direction(rings: _Rings) -> np.ndarray:
    """For each ring, the unit vector that most of its length runs along or across."""
    tangent = rings.advanced(3) - rings.advanced(-3)
    fourfold = (tangent / np.maximum(np.abs(tangent), 1e-9)) ** 4  # All four walls of a rectangle agree on this.
    mean = rings.total(fourfold)
    for sharpness in (2, 6):  # Stop listening to oblique walls and rounded corners.
        agreement = (fourfold * np.exp(-1j * np.angle(mean))[rings.ring_of]).real
        mean = rings.total(fourfold * np.exp(sharpness * agreement))
    return np.exp(1j * np.angle(mean) / 4)


def _scatter(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From a stretch's sums of 1, z, |z|² and z²: its mean, its spread, and the spread's direction (angle doubled)."""
    mean = sums[1] * (1 / np.maximum(sums[0].real, 1e-9))
    return mean, (sums[2] - sums[1] * mean.conj()).real, sums[3] - sums[1] * mean


def _corners(rings: _Rings) -> tuple[np.ndarray, np.ndarray]:
    """The corners of every ring's best walls, in order, and the ring of each."""
    z = rings.points
    running = np.pad(np.cumsum([np.ones(len(z)), z, np.abs(z) ** 2, z**2], axis=1), ((0, 0), (1, 0)))
    start, end, kind = _best_walls(rings, running)
    ring = rings.ring_of[start]
    # The network rounds corners off, so a wall's ends say little about where it lies.
    trim = np.minimum((end - start) // 5, 3)
    mean, _, lean = _scatter(running[:, end - trim + 1] - running[:, start + trim])
    # Knowing which points lie on square walls, find the main direction again, now by least squares.
    votes = np.zeros(len(rings.first), complex)
    np.add.at(votes, ring, lean * np.array([1, -1, 0])[kind])
    along = np.exp(0.5j * np.angle(votes))[ring]
    heading = np.choose(kind, [along, 1j * along, np.exp(0.5j * np.angle(lean))])

    following = np.arange(1, len(ring) + 1)
    following[np.diff(ring, append=-1) != 0] = np.flatnonzero(np.diff(ring, prepend=-1))
    next_mean, next_heading, joint = mean[following], heading[following], z[end]
    sine = (heading.conj() * next_heading).imag
    meeting = mean + heading * ((next_mean - mean).conj() * next_heading).imag / np.where(
        np.abs(sine) < 1e-6, 1e-6, sine
    )
    meet = (np.abs(sine) > 0.05) & (np.abs(meeting - joint) < MAX_CORNER_REACH_PX)
    leaving = mean + heading * ((joint - mean) / heading).real
    arriving = next_mean + next_heading * ((joint - next_mean) / next_heading).real
    pairs = np.column_stack([np.where(meet, meeting, leaving), arriving]).ravel()
    used = np.column_stack([np.ones(len(ring), bool), ~meet]).ravel()
    return pairs[used], np.repeat(ring, 2)[used]


def _best_walls(rings: _Rings, running: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each wall's first point, last point and kind, in order. Walls may end only where the traced line bends."""
    numbered = np.column_stack([rings.points.real, rings.points.imag, np.arange(len(rings.points))])
    lines = shapely.linestrings(numbered, indices=rings.ring_of)
    tolerance = CANDIDATE_TOLERANCE_PX
    long = np.ones(len(lines), bool)
    while long.any():
        lines[long] = shapely.simplify(lines[long], tolerance, preserve_topology=False)
        long = shapely.get_num_coordinates(lines) > MAX_CANDIDATES
        tolerance *= 1.5
    bends = shapely.get_coordinates(lines, include_z=True)[:, 2].astype(int)
    bends = np.union1d(bends, np.append(rings.first, rings.first + rings.sides))
    counts = np.bincount(rings.ring_of[bends])
    offsets = np.cumsum(counts) - counts
    # A large building is drawn with a broader brush.
    prices = np.clip(rings.sides / 130, 0.35, 4) ** 0.75

    walls = []
    bucket = np.ceil(np.log(counts) / np.log(1.5))
    for members in (np.flatnonzero(bucket == size) for size in np.unique(bucket)):
        candidates = bends[
            offsets[members, None] + np.minimum(np.arange(counts[members].max()), counts[members, None] - 1)
        ]
        walls += _cheapest_paths(running[:, candidates], candidates, counts[members] - 1, prices[members])
    start, end, kind = np.concatenate(walls, axis=1)
    order = np.argsort(start)
    return start[order], end[order], kind[order]


def _cheapest_paths(sums: np.ndarray, candidates: np.ndarray, last: np.ndarray, prices: np.ndarray) -> list[np.ndarray]:
    """For rings with about as many candidates each: arrays of (first point, last point, kind) by wall."""
    count, width = candidates.shape
    rows = np.arange(count)
    price = np.array([[WALL_PRICE], [WALL_PRICE], [WALL_PRICE + OBLIQUE_PRICE]]) * prices
    # Between two parallel walls there must be a step, and that is a wall too.
    step_price = WALL_PRICE * np.diag([1, 1, 0])[..., None] * prices
    # The rings run along the last axis, where numpy is quickest.
    sums = np.ascontiguousarray(sums.transpose(0, 2, 1))
    ready = np.zeros((3, width, count))  # The least cost up to a candidate, by the kind of wall that starts there.
    arrival = np.zeros((3, width, count))
    kind_before, wall_start = np.zeros((2, 3, width, count), int)
    for end in range(1, width):
        _, spread, lean = _scatter(sums[:, end, None] - sums[:, :end])
        cost = ready[:, :end] + (spread - np.array([lean.real, -lean.real, np.abs(lean)])) / 2
        wall_start[:, end] = cost.argmin(axis=1)
        arrival[:, end] = cost.min(axis=1) + price
        onward = arrival[:, end, None] + step_price
        kind_before[:, end], ready[:, end] = onward.argmin(axis=0), onward.min(axis=0)

    walls = []
    kind = arrival[:, last, rows].argmin(axis=0)
    while len(rows):
        start = wall_start[kind, last, rows]
        walls.append(np.array([candidates[rows, start], candidates[rows, last], kind]))
        more = start > 0
        rows, last, kind = rows[more], start[more], kind_before[kind, start, rows][more]
    return walls
