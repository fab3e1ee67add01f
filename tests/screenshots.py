"""Writes the walk-through's screenshots into docs/images: python tests/screenshots.py"""

import sys
import tempfile
from pathlib import Path

import cv2

import rooftrace
from commands import ROOT
from qgis_window import play
from rooftrace.imagery.synthetic import draw_village
from strange_places import draw

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    draw_village(seed=1).save(folder / "village.tif", folder / "truth.gpkg")
    draw(folder, "moss", 3)
    (folder / "home").mkdir()
    (folder / "home/downloads").symlink_to(rooftrace.download("clicks").parent)
    play(ROOT / "tests/in_qgis/walk_through.py", folder, ROOFTRACE_PYTHON=sys.executable)
    for name in ("detect", "correct", "verdict", "taught"):
        picture = cv2.imread(str(folder / f"{name}.png"))
        cv2.imwrite(str(ROOT / f"docs/images/{name}.jpg"), picture, [cv2.IMWRITE_JPEG_QUALITY, 80])
