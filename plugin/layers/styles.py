"""How results look, and what keeps a layer of buildings true while it is edited."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsAbstract3DSymbol,
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsDefaultValue,
    QgsExpression,
    QgsFillSymbol,
    QgsLineSymbol,
    QgsProject,
    QgsProperty,
    QgsRendererCategory,
    QgsSingleSymbolRenderer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ..branding import tr

CYAN, YELLOW, PINK, GREEN, ORANGE, VIOLET = COLOURS = ("#00e5ff", "#ffeb3b", "#ff40c8", "#76ff03", "#ff9100", "#b388ff")
GREY, WHITE = "#c8c8c8", "#ffffff"
COLOUR_PROPERTY = "rooftrace/colour"
UNIT_PROPERTY = "rooftrace/unitM"


def apply_style(layer: QgsVectorLayer, style: str) -> None:
    if style == "roads":
        layer.setRenderer(QgsSingleSymbolRenderer(QgsLineSymbol.createSimple({"color": WHITE, "width": "0.6"})))
    elif style == "checked":
        layer.setRenderer(QgsSingleSymbolRenderer(_symbol(GREEN, 0, "dash")))
    elif style == "comparison":
        _by(
            layer,
            "status",
            {"new": (tr("New"), CYAN), "matched": (tr("Matched"), GREY), "missing": (tr("Missing"), PINK)},
        )
    elif style == "changes":
        kinds = {
            "new": (tr("New"), CYAN), "gone": (tr("Gone"), PINK), "extended": (tr("Extended"), GREEN),
            "reduced": (tr("Reduced"), ORANGE), "unsure": (tr("Unsure"), YELLOW), "unchanged": (tr("Unchanged"), GREY),
        }  # fmt: skip
        _by(layer, "status", kinds)
    else:
        _style_buildings(layer)
        follow_shapes(layer)
    layer.triggerRepaint()


def _symbol(colour: str, opacity: int = 45, line: str = "solid") -> QgsFillSymbol:
    symbol = QgsFillSymbol.createSimple(
        {"outline_color": colour, "outline_width": "0.4", "outline_style": line, "joinstyle": "miter"}
    )
    (fill := QColor(colour)).setAlpha(opacity)
    symbol.setColor(fill)
    return symbol


def _by(layer: QgsVectorLayer, field: str, kinds: dict[str, tuple[str, str]]) -> None:
    categories = [QgsRendererCategory(value, _symbol(colour), title) for value, (title, colour) in kinds.items()]
    layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))


def _style_buildings(layer: QgsVectorLayer) -> None:
    """In the colour that the fewest other results have. What the user has seen to is filled in."""
    taken = [other.customProperty(COLOUR_PROPERTY) for other in QgsProject.instance().mapLayers().values()]
    layer.setCustomProperty(COLOUR_PROPERTY, colour := min(COLOURS, key=taken.count))
    kinds = (("detected", tr("Detected"), 25), ("accepted", tr("Accepted"), 90), ("", tr("Drawn"), 130))
    categories = [QgsRendererCategory(value, _symbol(colour, opacity), title) for value, title, opacity in kinds]
    layer.setRenderer(QgsCategorizedSymbolRenderer("origin", categories))
    if layer.fields().lookupField("height_m") >= 0:
        _extrude(layer)


def _extrude(layer: QgsVectorLayer) -> None:
    try:
        from qgis._3d import QgsPolygon3DSymbol, QgsVectorLayer3DRenderer
    except ImportError:  # Some builds of QGIS have no 3D view.
        return
    symbol = QgsPolygon3DSymbol()
    height = (
        getattr(QgsAbstract3DSymbol.Property, "ExtrusionHeight", None) or QgsAbstract3DSymbol.PropertyExtrusionHeight
    )
    (properties := symbol.dataDefinedProperties()).setProperty(height, QgsProperty.fromField("height_m"))
    symbol.setDataDefinedProperties(properties)
    symbol.setEdgesEnabled(True)
    (renderer := QgsVectorLayer3DRenderer(symbol)).setLayer(layer)
    layer.setRenderer3D(renderer)


def follow_shapes(layer: QgsVectorLayer) -> None:
    """The area, the size class and the origin follow each edit of a shape, also one with QGIS's own tools.

    `$area` would depend on the project's ellipsoid and units.
    """
    fields, crs = layer.fields(), layer.crs()
    if fields.lookupField("area_m2") < 0:
        return
    if is_on_earth(crs):
        source = QgsExpression.quotedString(crs.authid() if crs.authid().startswith("EPSG") else f"PROJ:{crs.toProj()}")
        area = f"area(transform($geometry, {source}, 'EPSG:6933'))"
    else:
        area = f"area($geometry) * {unit_m(layer) ** 2!r}"
    reshaped = f'"area_m2" IS NULL OR abs({area} - "area_m2") > 0.02 + "area_m2" / 1e4'
    # QGIS updates the fields in any order. If the area came first, it shows by not being rounded, as the engine's are.
    remeasured = 'abs("area_m2" - round("area_m2", 2)) > 1e-9'
    expressions = {
        "area_m2": f'if({reshaped}, {area}, "area_m2")',
        "size_class": f"CASE WHEN {area} < 50 THEN 'small' WHEN {area} < 400 THEN 'medium' ELSE 'large' END",
        "origin": f"if({reshaped} OR {remeasured}, 'drawn', \"origin\")",
    }
    for name, expression in expressions.items():
        if (index := fields.lookupField(name)) >= 0:
            layer.setDefaultValueDefinition(index, QgsDefaultValue(expression, True))
    if layer.fields().lookupField("origin") >= 0:
        form = layer.editFormConfig()
        suppression = getattr(Qgis, "AttributeFormSuppression", None)  # Since QGIS 3.32.
        form.setSuppress(suppression.On if suppression else form.SuppressOn)
        layer.setEditFormConfig(form)


def is_on_earth(crs: QgsCoordinateReferenceSystem) -> bool:
    return crs.isValid() and bool(crs.toProj())


def unit_m(layer: QgsVectorLayer) -> float:
    """Of a layer without a CRS, as its areas tell, or else as was noted when it was made."""
    if layer.fields().lookupField("area_m2") >= 0:
        for feature in layer.getFeatures():
            if feature["area_m2"] and feature.geometry().area():
                return float(feature["area_m2"] / feature.geometry().area()) ** 0.5
    return float(layer.customProperty(UNIT_PROPERTY) or 1)
