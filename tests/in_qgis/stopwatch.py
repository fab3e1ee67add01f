"""Times the button on each of MAPPER_IMAGES, and on a view of 1000 x 1000 px of the first. See acting.py."""

import json
import os

from acting import act, click, iface, open_raster, seen, wait_for_the_map
from qgis.core import QgsProject, QgsRectangle

IMAGES = json.loads(os.environ["MAPPER_IMAGES"])


def timed(name, action="Detect"):
    wait_for_the_map()
    step = click(action)
    assert step["layers"], step["messages"]
    seen.setdefault(name, []).append((step["seconds"], step["longest_pause"]))


def whole_images():
    for image in IMAGES:
        QgsProject.instance().clear()
        open_raster(image, "image")
        timed(image)


def views():
    QgsProject.instance().clear()
    layer = open_raster(IMAGES[0], "image")
    for shift in range(-2, 3):
        x, y, side = layer.extent().center().x(), layer.extent().center().y(), 1000 * layer.rasterUnitsPerPixelX()
        iface.mapCanvas().setExtent(QgsRectangle(x + shift * side / 2, y, x + shift * side / 2 + side, y + side))
        timed("view", "DetectVisible")


act(whole_images, views)
