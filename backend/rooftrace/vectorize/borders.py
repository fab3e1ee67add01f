"""Follows the borders of numbered areas, for all of them at once."""

from typing import NamedTuple

import numpy as np

_HEADINGS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
"""Along a pixel's top, right, bottom and left side, clockwise, as (x, y)."""
_STARTS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


class Sides(NamedTuple):
    """Sides of single pixels, in order round each ring. An area's outer ring comes before its holes."""

    start: np.ndarray
    heading: np.ndarray
    ring: np.ndarray
    label: np.ndarray


def borders(labels: np.ndarray, wanted: np.ndarray) -> Sides:
    """Each wanted label must be one connected area, clear of the array's own border."""
    flat, width = labels.ravel(), labels.shape[1]
    above, left = np.flatnonzero(flat[:-width] != flat[width:]), np.flatnonzero(flat[:-1] != flat[1:])
    # A side is named by its pixel and its heading.
    sides = np.concatenate([4 * (above + width), 4 * left + 1, 4 * above + 2, 4 * (left + 1) + 3])
    sides = np.sort(sides[wanted[flat[sides // 4]]])
    pixel, heading = np.divmod(sides, 4)

    steps = np.array([1, width, -1, -width])
    ahead = pixel + steps[heading]
    diagonal = ahead + steps[heading - 1]
    next_side = np.select(
        [flat[diagonal] == flat[pixel], flat[ahead] == flat[pixel]],
        [4 * diagonal + (heading - 1) % 4, 4 * ahead + heading],
        4 * pixel + (heading + 1) % 4,
    )
    head, distance = _ring_heads(np.searchsorted(sides, next_side))
    order = np.lexsort((head * len(sides) - distance, flat[pixel]))
    pixel, heading = pixel[order], heading[order]
    start = np.column_stack(np.divmod(pixel, width)[::-1]) + _STARTS[heading]
    return Sides(start, _HEADINGS[heading], np.cumsum(np.diff(head[order], prepend=-1) != 0) - 1, flat[pixel])


def _ring_heads(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each side, the lowest side of its ring and the steps up to it. Every round looks twice as far ahead."""
    head, distance, reach = np.arange(len(following)), np.zeros(len(following), int), 1
    while len(lower := np.flatnonzero(head[following] < head)):
        head[lower], distance[lower] = head[following[lower]], distance[following[lower]] + reach
        following, reach = following[following], 2 * reach
    return head, distance
