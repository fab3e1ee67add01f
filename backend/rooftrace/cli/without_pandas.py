"""Arrow and pyogrio load pandas if they can, which is a third of a short run. Only reading layers needs it."""

import sys
from importlib.abc import MetaPathFinder


class _Refusal(MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:
        if name in ("pandas", "geopandas"):
            raise ModuleNotFoundError(name=name)


def load_writers_without_pandas() -> None:
    """Both remember that there was none, so the process can then read no layers."""
    sys.meta_path.insert(0, refusal := _Refusal())
    try:
        import pyarrow
        import pyogrio  # noqa: F401

        pyarrow.array([0])
    finally:
        sys.meta_path.remove(refusal)
