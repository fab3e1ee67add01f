"""Building footprints from aerial, drone and satellite imagery."""

# Loaded on first use, so that `--help` is quick and the network imports without the geospatial libraries.
__lazy_modules__ = ["rooftrace.api"]

from . import regions
from .api import detect, download, evaluate, teach
from .errors import RooftraceError

__all__ = ["RooftraceError", "detect", "download", "evaluate", "regions", "teach"]
