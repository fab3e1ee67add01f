"""Buildings as an .osm file of new objects, for a mapper to check in JOSM."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

DEGREES = 1e-7
"""OpenStreetMap's precision."""
MAX_WAY_NODES = 2000
_BUILDING = '<tag k="building" v="yes"/>'


def write_osm(buildings: np.ndarray, path: Path) -> int:
    """For polygons in WGS 84 that have the same corners along the walls that they share. Gives their number."""
    # What is narrower than the precision would make a way touch itself.
    parts = shapely.get_parts(shapely.set_precision(buildings, DEGREES))
    parts = parts[shapely.area(parts) > 0]
    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<osm version="0.6" generator="Rooftrace" upload="false">\n')
        file.writelines(f"  {element}\n" for element in _elements(parts))
        file.write("</osm>\n")
    return len(parts)


def _elements(polygons: np.ndarray) -> Iterator[str]:
    """Nodes, then ways, then relations."""
    if not len(polygons):
        return
    rings, owners = shapely.get_rings(polygons, return_index=True)
    points, ring_of = shapely.get_coordinates(rings, return_index=True)
    points[:, 0] = (points[:, 0] + 180) % 360 - 180
    corners, nodes = np.unique(np.rint(points / DEGREES).astype(np.int64), axis=0, return_inverse=True)
    for number, (longitude, latitude) in enumerate(corners * DEGREES, 1):
        yield f'<node id="-{number}" lat="{latitude:.7f}" lon="{longitude:.7f}"/>'

    paths = np.split(nodes + 1, np.flatnonzero(np.diff(ring_of)) + 1)
    plain = (np.bincount(owners)[owners] == 1) & (np.bincount(ring_of) <= MAX_WAY_NODES)
    ways: dict[bytes, int] = {}
    members: dict[int, list[str]] = {}
    # A building that fills a courtyard comes first, and its way then is the courtyard's too.
    for ring in np.argsort(~plain, stable=True):
        role = "outer" if ring == 0 or owners[ring] != owners[ring - 1] else "inner"
        for start in range(0, len(paths[ring]) - 1, MAX_WAY_NODES - 1):
            way = paths[ring][start : start + MAX_WAY_NODES]
            if (key := np.unique(way).tobytes()) not in ways:
                ways[key] = len(ways) + 1
                references = "".join(f'<nd ref="-{node}"/>' for node in way.tolist())
                yield f'<way id="-{ways[key]}">{references}{_BUILDING if plain[ring] else ""}</way>'
            if not plain[ring]:
                members.setdefault(owners[ring], []).append(f'<member type="way" ref="-{ways[key]}" role="{role}"/>')
    for number, each in enumerate(members.values(), 1):
        yield f'<relation id="-{number}">{"".join(each)}<tag k="type" v="multipolygon"/>{_BUILDING}</relation>'
