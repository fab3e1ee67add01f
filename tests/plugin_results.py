"""What the tests of the plugin share: the panel's choices, and reading what a click left."""

import geopandas
import shapely

YES, NO = True, False
WHOLE, VISIBLE, DRAWN, SELECTED = range(4)


def buildings(step):
    [layer] = [layer for layer in step["layers"] if "confidence" in layer["fields"]]
    return layer


def frame(step):
    return geopandas.GeoDataFrame(geometry=shapely.from_wkt(buildings(step)["shapes"]), crs=buildings(step)["crs"])
