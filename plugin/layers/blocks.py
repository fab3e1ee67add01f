"""The blocks in which a user has checked every building, and the one that is most worth checking next."""

from __future__ import annotations

import math
from collections import defaultdict

from qgis.core import QgsFeature, QgsFeatureRequest, QgsGeometry, QgsProject, QgsRectangle, QgsVectorLayer

from ..branding import tr
from ..privacy import title_of
from . import edits, results

CHECKED_PROPERTY = "rooftrace/checked"
"""On a layer of buildings: the id of the layer of its checked blocks."""
BLOCK_BUILDINGS = 25


def checked_layer(buildings: QgsVectorLayer) -> QgsVectorLayer | None:
    return QgsProject.instance().mapLayer(buildings.customProperty(CHECKED_PROPERTY) or "")


def checked_ground(buildings: QgsVectorLayer) -> list[QgsGeometry]:
    layer = checked_layer(buildings)
    return [] if layer is None else [each.geometry() for each in layer.getFeatures() if each.hasGeometry()]


def toggle_checked(buildings: QgsVectorLayer, block: QgsGeometry) -> bool:
    """Whether it is checked now. Checking a block accepts its buildings."""
    if (layer := checked_layer(buildings)) is None:
        name = tr("Checked in {}").format(title_of(buildings))
        layer = results.add_layer(results.empty_file("checked", buildings.crs(), {}), name, "checked")
        buildings.setCustomProperty(CHECKED_PROPERTY, layer.id())
    same = [
        each.id()
        for each in edits.touching(layer, block)
        if min(edits.share_in(each.geometry(), block), edits.share_in(block, each.geometry())) > 0.99
    ]
    if same:
        layer.dataProvider().deleteFeatures(same)
    else:
        inside = (
            each for each in edits.touching(buildings, block) if each.geometry().pointOnSurface().intersects(block)
        )
        if buildings.fields().lookupField("origin") >= 0:
            edits.accept(buildings, inside)
        (feature := QgsFeature(layer.fields())).setGeometry(block)
        layer.dataProvider().addFeature(feature)
    layer.reload()
    layer.triggerRepaint()
    return not same


def next_block(buildings: QgsVectorLayer, area: QgsGeometry | None, passed: list[QgsGeometry]) -> QgsGeometry | None:
    """A square of about 25 buildings, where the model is least sure, and not next to a block that was checked."""
    request = QgsFeatureRequest().setFilterExpression('"confidence" IS NOT NULL')
    request.setFilterRect(QgsRectangle() if area is None else area.boundingBox())
    doubts = [
        (feature.geometry().boundingBox(), feature["confidence"] * (1 - feature["confidence"]))
        for feature in buildings.getFeatures(request)
        if feature.hasGeometry() and (area is None or feature.geometry().intersects(area))
    ]
    if not doubts:
        return None
    checked, side = checked_ground(buildings), _side_for(doubts)
    mapped = buildings.extent().buffered(side / 20)
    merits = []
    for (col, row), members in _cells(doubts, side).items():
        block = QgsGeometry.fromRect(
            QgsRectangle(col * side, row * side, (col + 1) * side, (row + 1) * side).intersect(mapped)
        )
        if any(members) and not any(
            block.intersects(done) and edits.share_in(block, done) > 0.5 for done in checked + passed
        ):
            apart = min((block.distance(done) / side for done in checked), default=math.inf)
            merits.append((sum(sorted(members)[-2 * BLOCK_BUILDINGS :]) * (1 - 0.5 / (1 + apart)), col, row, block))
    return max(merits)[-1] if merits else None


def _cells(doubts: list[tuple[QgsRectangle, float]], side: float) -> dict[tuple[int, int], list[float]]:
    cells = defaultdict(list)
    for box, doubt in doubts:
        cells[math.floor(box.center().x() / side), math.floor(box.center().y() / side)].append(doubt)
    return cells


def _side_for(doubts: list[tuple[QgsRectangle, float]]) -> float:
    """At which the fuller cells have a block's buildings. In open country they may have fewer."""
    house = sorted(box.height() for box, _ in doubts)[len(doubts) // 2] or 1.0
    house = 2 ** (round(2 * math.log2(house)) / 2)  # So that the lattice stays as buildings are corrected.
    for houses in (4, 6, 8, 11, 16):
        if max(map(len, _cells(doubts, houses * house).values())) >= BLOCK_BUILDINGS:
            break
    return float(houses * house)
