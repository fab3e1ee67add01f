"""The engine's messages, with its options and actions named as they are in QGIS."""

from __future__ import annotations

from typing import Union

from ..branding import tr

Message = Union[str, list[Union[str, dict[str, str]]]]


def option_titles() -> dict[str, str]:
    """The algorithms and the panel title their options so."""
    return {
        "area": tr("Area"), "bands": tr("Bands"), "device": tr("Device"), "on_clash": tr("If names clash"),
        "overwrite": tr("Overwrite"), "pixel_size": tr("Pixel size"), "quality": tr("Quality"),
        "roads": tr("Also find roads"), "surface": tr("Surface model"), "with_lessons": tr("With lessons"),
    }  # fmt: skip


def worded(message: Message) -> str:
    names = {term: tr("the option '{}'").format(title) for term, title in option_titles().items()}
    names.update(
        crs=tr("'Set CRS' in the layer's menu"),
        download_best=tr("'Download a model' in the Processing Toolbox"),
        download_clicks=tr("'Download a model' in the Processing Toolbox, with the choice 'Clicks'"),
        enable_gpu=tr("'Enable GPU' in the Set-up menu"),
    )
    return "".join(part if isinstance(part, str) else names[part["term"]] for part in message)
