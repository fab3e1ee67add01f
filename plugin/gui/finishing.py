"""The panel's part for what comes after footprints: changes, and export."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsMapLayer, QgsMapLayerProxyModel
from qgis.gui import QgsMapLayerComboBox
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QFileDialog, QFormLayout, QGroupBox, QLabel, QPushButton

from ..branding import tr
from ..processing.export import export_files
from .job_runner import JobRunner


def optional_layer(name: str, kinds: QgsMapLayerProxyModel.Filter, about: str) -> QgsMapLayerComboBox:
    choice = QgsMapLayerComboBox()
    choice.setObjectName(f"rooftrace{name}")
    choice.setFilters(kinds)
    choice.setAllowEmptyLayer(True)
    choice.setLayer(None)
    choice.setToolTip(about)
    return choice


class Finishing(QGroupBox):
    def __init__(
        self, runner: JobRunner, buildings: Callable[[], QgsMapLayer | None], compare: Callable[[QgsMapLayer], None]
    ) -> None:
        super().__init__(tr("Compare and export"))
        self._runner, self._buildings, self._compare = runner, buildings, compare
        kinds = QgsMapLayerProxyModel.Filter
        self._earlier = optional_layer(
            "Earlier",
            kinds.RasterLayer | kinds.PolygonLayer,
            tr("A register or earlier imagery, to compare the imagery with"),
        )
        self._known = optional_layer("Known", kinds.PolygonLayer, tr("Buildings that are mapped already"))
        self._summary = QLabel(
            objectName="rooftraceSummary", wordWrap=True, textFormat=Qt.TextFormat.PlainText, visible=False
        )
        changes = QPushButton(tr("Find changes"), objectName="rooftraceChanges", clicked=lambda: self._find_changes())
        export = QPushButton(
            tr("Export buildings…"), objectName="rooftraceExportBuildings", clicked=lambda: self._export()
        )
        form = QFormLayout(self)
        form.addRow(tr("Earlier"), self._earlier)
        form.addRow(changes)
        form.addRow(tr("Leave out"), self._known)
        form.addRow(export)
        form.addRow(self._summary)

    def show_summary(self, results: dict[str, Any]) -> None:
        self._summary.setText(results["MESSAGE"])
        self._summary.show()
        self._runner.tell(results["MESSAGE"].splitlines()[0], Qgis.MessageLevel.Success)

    def _find_changes(self) -> None:
        if (earlier := self._earlier.currentLayer()) is None:
            self._runner.tell(tr("Choose a register or earlier imagery under 'Earlier' first."))
        else:
            self._compare(earlier)

    def _export(self) -> None:
        if (layer := self._buildings()) is None:
            self._runner.tell(tr("Detect some buildings first, or open a layer of footprints."))
            return
        path, kind = QFileDialog.getSaveFileName(self, tr("Export buildings"), "", export_files())
        if not path:
            return
        if not Path(path).suffix:  # Not every system's dialog adds it.
            path += kind.rpartition("*")[2].rstrip(")")
            if Path(path).exists() and not self._runner.agrees(tr("Replace {}?").format(path)):
                return
        known = self._known.currentLayer()
        parameters = {"INPUT": layer.id(), "KNOWN": None if known is None else known.id(), "OUTPUT": path}
        self._runner.start(tr("Exporting"), "export", parameters, self.show_summary)
