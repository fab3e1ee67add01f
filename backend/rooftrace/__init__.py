"""Building footprints from aerial, drone and satellite imagery."""

# Loaded on first use, so that `--help` is quick and the network imports without the geospatial libraries.
__lazy_modules__ = ["rooftrace.api"]

from . import regions
from .api import changes, detect, download, evaluate, export, outline, teach
from .errors import RooftraceError

__all__ = ["RooftraceError", "changes", "detect", "download", "evaluate", "export", "outline", "regions", "teach"]
