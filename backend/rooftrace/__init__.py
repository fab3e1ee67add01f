"""Building footprints from aerial, drone and satellite imagery."""

from typing import TYPE_CHECKING

from .errors import RooftraceError

if TYPE_CHECKING:
    from .api import detect, evaluate, teach

__all__ = ["RooftraceError", "detect", "evaluate", "teach"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `--help` is quick and the network imports without the geospatial libraries.
    if name in __all__:
        from . import api

        return getattr(api, name)
    raise AttributeError(f"module 'rooftrace' has no attribute {name!r}")
