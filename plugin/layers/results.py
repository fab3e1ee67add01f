"""The files and layers that the button's detections become."""

from __future__ import annotations

import re
import uuid
from itertools import count
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsProject,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from ..branding import profile_folder
from .styles import apply_style

GROUP = "Rooftrace"
IMAGERY_PROPERTY = "rooftrace/imagery"
"""On a layer of buildings: the id of the layer that they were detected in."""
DATES_PROPERTY = "rooftrace/dates"
"""On a layer of changes: the ids of the earlier and the later layer, one on each line."""
BUILDING_FIELDS = {"confidence": "double", "area_m2": "double", "size_class": "string", "origin": "string"}


def new_file(name: str) -> Path:
    """Beside a saved project, else in the profile. People edit results, so never a temporary or an old file."""
    home = QgsProject.instance().homePath()
    folder = Path(home, "rooftrace-results")
    if not (home and _made_writable(folder)):
        (folder := profile_folder() / "results").mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"\W+", "-", name)[:50].strip("-") or "buildings"
    paths = (folder / f"{stem}-{number}.gpkg" for number in count(1))
    return next(path for path in paths if not path.exists())


def empty_file(name: str, crs: QgsCoordinateReferenceSystem, fields: dict[str, str]) -> str:
    """For polygons."""
    model = QgsVectorLayer("Polygon?" + "&".join(f"field={key}:{kind}" for key, kind in fields.items()), "", "memory")
    path, options = str(new_file(name)), QgsVectorFileWriter.SaveVectorOptions()
    options.layerName = "buildings" if fields else "area"
    QgsVectorFileWriter.create(path, model.fields(), model.wkbType(), crs, QgsCoordinateTransformContext(), options)
    return path


def _made_writable(folder: Path) -> bool:
    """By trying, since `os.access` ignores Windows' ACLs."""
    try:
        folder.mkdir(exist_ok=True)
        (trial := folder / f".{uuid.uuid4().hex[:8]}").touch()
        trial.unlink()
    except OSError:
        return False
    return True


def add_layer(source: str, name: str, style: str, properties: dict[str, str] | None = None) -> QgsVectorLayer:
    project = QgsProject.instance()
    names = (f"{name} ({number})" if number > 1 else name for number in count(1))
    layer = QgsVectorLayer(source, next(free for free in names if not project.mapLayersByName(free)), "ogr")
    for key, value in (properties or {}).items():
        layer.setCustomProperty(key, value)
    apply_style(layer, style)
    project.addMapLayer(layer, False)
    root = project.layerTreeRoot()
    group = root.findGroup(GROUP)
    if group is None or group not in root.children()[:1]:  # Further down, imagery might cover it.
        group = root.insertGroup(0, GROUP)
    group.insertLayer(0, layer)
    group.setExpanded(True)
    group.setItemVisibilityChecked(True)
    return layer
