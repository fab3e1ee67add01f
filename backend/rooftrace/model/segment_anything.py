"""SAM 2.1 (Ravi et al. 2024), which outlines what is clicked. Its graphs are bundled, and its weights fetched."""

from pathlib import Path
from typing import Literal

from .locations import bundled_path
from .records import Pretrained

SAM = Pretrained(
    repository="facebook/sam2.1-hiera-tiny",
    revision="de431c4043854a71d8101e17995dfe596bf101a5",
    file="model.safetensors",
    sha256="48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    size_bytes=155_908_064,
    prefix="",
)
INPUT_PX = 512
"""Half the side that it was trained on, which takes a fifth of the time."""


def graph_path(part: Literal["encoder", "decoder"]) -> Path:
    return bundled_path().with_name(f"clicks-{part}.onnx")
