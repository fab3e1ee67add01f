"""The map tool's line to an engine of its own. Between two clicks, that engine prepares the view."""

from __future__ import annotations

import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsRectangle
from qgis.PyQt.QtCore import QThread, pyqtSignal

from ..engine.child import Cancelled
from ..engine.client import CLICKS, UnopenedImage, ask
from ..engine.requests import Reading, Request
from ..layers.imagery import Imagery

Answer = dict[str, Any]


@dataclass(frozen=True)
class Place:
    """The imagery of the layer with this id, about the ground that `needed` bounds in the layer's CRS."""

    layer: str
    imagery: Imagery
    needed: QgsRectangle
    fetched: QgsRectangle


@dataclass(frozen=True)
class Question:
    request: Callable[[list[str], Reading], Request]
    place: Place | None = None
    then: Callable[[Answer], None] | None = None


class ClickLine(QThread):
    answered = pyqtSignal(object, object)
    failed = pyqtSignal(str)
    idle = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[Question] = deque()
        self._preparing: Question | None = None
        self._work = threading.Event()
        self._feedback = QgsProcessingFeedback(False)
        self._unopened: set[str] = set()
        self._copy: tuple[Place, Path, Reading] | None = None
        self.answered.connect(lambda question, answer: question.then(answer))

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)

    @property
    def is_preparing(self) -> bool:
        return self._preparing is not None

    def put(self, question: Question) -> None:
        self._waiting.append(question)
        self._wake()

    def prepare(self, question: Question | None) -> None:
        """It is asked over and over while no other waits, until its answer has no `more`."""
        self._preparing = question
        if question:
            self._wake()

    def _wake(self) -> None:
        self._work.set()
        self.start()

    def close(self) -> None:
        self._feedback.cancel()
        self._work.set()
        self.wait()
        self._drop_copy()

    def run(self) -> None:
        while self._work.wait() and not self._feedback.isCanceled():
            self._work.clear()
            while question := self._waiting[0] if self._waiting else self._preparing:
                try:
                    answer = self._ask(question)
                except Cancelled:
                    return
                except (QgsProcessingException, OSError) as error:
                    answer = {}
                    if question.then:  # A view that cannot be prepared is worth a word only once it is clicked.
                        self.failed.emit(str(error))
                if question.then:
                    if answer:
                        self.answered.emit(question, answer)
                    self._waiting.popleft()
                    self.idle.emit()
                elif not answer.get("more") and question is self._preparing:
                    self._preparing = None

    def _ask(self, question: Question) -> Answer:
        if (place := question.place) is None:
            return ask(question.request([], Reading()), self._feedback, pool=CLICKS)
        if place.layer not in self._unopened and (original := place.imagery.original()):
            try:
                return ask(question.request([original[0]], original[1]), self._feedback, pool=CLICKS)
            except UnopenedImage:
                self._unopened.add(place.layer)
        if not (self._copy and self._copy[0].layer == place.layer and self._copy[0].fetched.contains(place.needed)):
            self._drop_copy()
            folder = Path(tempfile.mkdtemp(prefix="rooftrace-"))
            try:
                self._copy = place, folder, place.imagery.copy(folder, self._feedback, 0)[1]
            finally:
                if not self._copy:
                    shutil.rmtree(folder, ignore_errors=True)
        _, folder, reading = self._copy
        return ask(question.request([str(folder)], reading), self._feedback, place.imagery.names(folder), pool=CLICKS)

    def _drop_copy(self) -> None:
        if self._copy:
            shutil.rmtree(self._copy[1], ignore_errors=True)
        self._copy = None
