"""The panel's list of regions: rename, remove, undo, export, import, and teach all again."""

from __future__ import annotations

import html
from typing import Any

from qgis.core import Qgis
from qgis.PyQt.QtWidgets import (
    QFileDialog,
    QGridLayout,
    QInputDialog,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QWidget,
)

from .algorithms.regions import ACTIONS, model_files
from .branding import tr
from .desk import Desk
from .environment import DETECTION, TEACHING


class RegionList(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk = desk
        self._list = QListWidget(objectName="rooftraceRegions", maximumHeight=90)
        self._rename = QPushButton(tr("Rename…"), objectName="rooftraceRename", clicked=self._ask_name)
        self._remove = QPushButton(tr("Remove"), objectName="rooftraceRemove", clicked=self._ask_removal)
        self._reteach = QPushButton(tr("Teach all again on the new model"), clicked=lambda: self._act("reteach"))
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self._list, 0, 0, 1, 3)
        grid.addWidget(self._rename, 1, 0)
        grid.addWidget(self._remove, 1, 1)
        grid.addWidget(QPushButton(tr("Undo…"), objectName="rooftraceUndo", clicked=self._ask_undo), 1, 2)
        grid.addWidget(QPushButton(tr("Export…"), objectName="rooftraceExport", clicked=self._export), 2, 0)
        grid.addWidget(QPushButton(tr("Import…"), objectName="rooftraceImport", clicked=self._import), 2, 1)
        grid.addWidget(self._reteach, 3, 0, 1, 3)
        self._list.currentRowChanged.connect(self._row_chosen)
        desk.status_changed.connect(self._fill)
        self._fill()

    def _fill(self) -> None:
        self._list.clear()
        for region in self._desk.status.get("regions", []):
            lessons = (f"{lesson['labels']}: {lesson['images'][0]}" for lesson in region["lessons"])
            QListWidgetItem(region["name"], self._list).setToolTip("".join(f"<p>{html.escape(x)}</p>" for x in lessons))
        self._reteach.setVisible(self._desk.status.get("other_base", False) and self._list.count() > 1)
        self._row_chosen(-1)

    def _row_chosen(self, row: int) -> None:
        self._rename.setEnabled(row > 0)
        self._remove.setEnabled(row > 0)

    def _act(self, action: str, **parameters: str) -> None:
        def done(results: dict[str, Any]) -> None:
            self._desk.note_status(results)
            if results["MESSAGE"]:
                self._desk.tell(results["MESSAGE"], Qgis.MessageLevel.Success)

        title, needs = (tr("Teaching all regions again"), TEACHING) if action == "reteach" else ("", DETECTION)
        self._desk.start(title, "regions", {"ACTION": list(ACTIONS).index(action), **parameters}, done, needs)

    def _ask_name(self) -> None:
        old = self._list.currentItem().text()
        new, confirmed = QInputDialog.getText(self, "Rooftrace", tr("New name"), text=old)
        if confirmed and new != old:
            self._act("rename", NAME=old, NEW_NAME=new)

    def _ask_removal(self) -> None:
        name = self._list.currentItem().text()
        if self._desk.agrees(tr("Remove the region {}?").format(name), tr("Undo brings it back.")):
            self._act("remove", NAME=name)

    def _ask_undo(self) -> None:
        if self._desk.agrees(tr("Undo the last teaching, or other change to the regions?"), tr("It cannot be redone.")):
            self._act("undo")

    def _export(self) -> None:
        if path := QFileDialog.getSaveFileName(self, tr("Export the model"), "regions.rooftrace", model_files())[0]:
            self._act("export", EXPORT=path)

    def _import(self) -> None:
        path = QFileDialog.getOpenFileName(self, tr("Import a model"), "", model_files())[0]
        if path and self._desk.agrees(
            tr("Replace your regions with those in this file?"), tr("Undo brings yours back.")
        ):
            self._act("import", IMPORT=path)
