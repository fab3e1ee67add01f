"""The optional parts of an installation."""

from importlib.util import find_spec

from .errors import RooftraceError

MODULES = {
    "gpu": ("torch",),
    "teach": ("torch", "pydantic"),
    "train": ("torch", "timm", "pydantic", "onnx", "segmentation_models_pytorch"),
    "cluster": ("distributed",),
}


def require(extra: str, purpose: str) -> None:
    if missing := [module for module in MODULES[extra] if not find_spec(module)]:
        raise RooftraceError(
            f"{purpose} needs {', '.join(missing)}. Add Rooftrace's '{extra}' extra: pip install '.[{extra}]'"
        )
