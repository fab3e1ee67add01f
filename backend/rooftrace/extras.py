"""The optional parts of an installation. What needs one is imported after `require`, inside a function."""

from importlib.util import find_spec

from .errors import RooftraceError, Term

MODULES = {
    "gpu": ("torch",),
    "teach": ("torch",),
    "train": ("torch", "timm", "onnx", "segmentation_models_pytorch"),
    "cluster": ("distributed",),
}


def require(extra: str, purpose: str) -> None:
    if missing := [module for module in MODULES[extra] if not find_spec(module)]:
        cure = Term.ENABLE_GPU if extra == "gpu" else f"pip install '.[{extra}]'"
        raise RooftraceError(t"{purpose} needs {', '.join(missing)}. Add Rooftrace's '{extra}' extra with {cure}.")
