"""The panel's list of regions: rename, remove, undo, redo, export, import, and teach all again."""

from __future__ import annotations

import html
from collections.abc import Callable
from functools import partial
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

from ..branding import tr
from ..engine.environment import DETECTION, TEACHING
from ..processing.regions import ACTIONS, clash_titles, model_files
from .job_runner import JobRunner

KEEP_MINE = 2
"""Its place among `clash_titles`."""


class RegionList(QWidget):
    def __init__(self, runner: JobRunner) -> None:
        super().__init__()
        self._runner = runner
        self._list = QListWidget(objectName="rooftraceRegions", maximumHeight=90)
        self._rename = QPushButton(tr("Rename…"), objectName="rooftraceRename", clicked=self._ask_name)
        self._remove = QPushButton(tr("Remove"), objectName="rooftraceRemove", clicked=self._ask_removal)
        self._reteach = QPushButton(tr("Teach all again on the new model"), clicked=lambda: self._act("reteach"))
        self._share = QPushButton(objectName="rooftraceOtherQuality", clicked=lambda: self._teach_other_quality())
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self._list, 0, 0, 1, 3)
        grid.addWidget(self._rename, 1, 0)
        grid.addWidget(self._remove, 1, 1)
        grid.addWidget(QPushButton(tr("Undo"), objectName="rooftraceUndo", clicked=lambda: self._act("undo")), 1, 2)
        grid.addWidget(QPushButton(tr("Redo"), objectName="rooftraceRedo", clicked=lambda: self._act("redo")), 2, 2)
        grid.addWidget(QPushButton(tr("Export…"), objectName="rooftraceExport", clicked=self._export), 2, 0)
        grid.addWidget(QPushButton(tr("Import…"), objectName="rooftraceImport", clicked=self._import), 2, 1)
        grid.addWidget(self._reteach, 3, 0, 1, 3)
        grid.addWidget(self._share, 4, 0, 1, 3)
        self._list.currentRowChanged.connect(self._row_chosen)
        runner.status_changed.connect(self._fill)
        self._fill()

    def _fill(self) -> None:
        chosen = self._list.currentItem().text() if self._list.currentItem() else None
        self._list.clear()
        for region in self._runner.status.get("regions", []):
            lessons = (f"{lesson['labels']}: {lesson['images'][0]}" for lesson in region["lessons"])
            QListWidgetItem(region["name"], self._list).setToolTip("".join(f"<p>{html.escape(x)}</p>" for x in lessons))
        self._reteach.setVisible(self._runner.status.get("other_base", False) and self._list.count() > 1)
        names = [region["name"] for region in self._runner.status.get("regions", [])]
        self._list.setCurrentRow(names.index(chosen) if chosen in names else -1)
        self._row_chosen(self._list.currentRow())

    def _row_chosen(self, row: int) -> None:
        self._rename.setEnabled(row > 0)
        self._remove.setEnabled(row > 0)
        regions = self._runner.status.get("regions", [])
        region = regions[row] if 0 < row < len(regions) else {}
        self._lacking = "fast" if "best" in region.get("qualities", ()) else "best"
        self._share.setText(tr("Teach it to Best too") if self._lacking == "best" else tr("Teach it to Fast too"))
        self._share.setVisible(bool(region.get("lessons")) and len(region["qualities"]) == 1)

    def _teach_other_quality(self) -> None:
        start = partial(self._act, f"to {self._lacking}", NAME=self._list.currentItem().text())
        self._runner.prepare_best(lambda _: start()) if self._lacking == "best" else start()

    def _act(self, action: str, then: Callable[[dict[str, Any]], None] | None = None, **parameters: object) -> None:
        def done(results: dict[str, Any]) -> None:
            self._runner.note_status(results)
            if results["MESSAGE"]:
                self._runner.tell(results["MESSAGE"], Qgis.MessageLevel.Success)
            if then:
                then(results)

        title, needs = (tr("Teaching"), TEACHING) if action in ("reteach", "to fast", "to best") else ("", DETECTION)
        self._runner.start(title, "regions", {"ACTION": ACTIONS.index(action), **parameters}, done, needs)

    def _ask_name(self) -> None:
        old = self._list.currentItem().text()
        new, confirmed = QInputDialog.getText(self, "Rooftrace", tr("New name"), text=old)
        if confirmed and new != old:
            self._act("rename", NAME=old, NEW_NAME=new)

    def _ask_removal(self) -> None:
        name = self._list.currentItem().text()
        if self._runner.agrees(tr("Remove the region {}?").format(name), tr("Undo brings it back.")):
            self._act("remove", NAME=name)

    def _export(self) -> None:
        """The chosen region, or else all."""
        name = self._list.currentItem().text() if self._list.currentRow() > 0 else ""
        title = tr("Export the region {}").format(name) if name else tr("Export all regions")
        if path := QFileDialog.getSaveFileName(self, title, "regions.rooftrace", model_files())[0]:
            self._act("export", EXPORT=path, NAME=name)

    def _import(self) -> None:
        if not (path := QFileDialog.getOpenFileName(self, tr("Add a file's regions"), "", model_files())[0]):
            return

        def settle(results: dict[str, Any]) -> None:
            if names := results["CLASHES"].splitlines():
                titles, question = clash_titles(), tr("You have regions with these names already: {}")
                text = f"<p>{html.escape(question.format(', '.join(names)))}</p>"
                answer, confirmed = QInputDialog.getItem(self, "Rooftrace", text, titles[1:], editable=False)
                if confirmed and titles.index(answer) != KEEP_MINE:
                    self._act("import", IMPORT=path, ON_CLASH=titles.index(answer))

        self._act("import", settle, IMPORT=path, ON_CLASH=KEEP_MINE)
