"""Keeps passwords and keys out of what the plugin shows, logs and names."""

from __future__ import annotations

import re

from qgis.core import QgsMapLayer

from .branding import tr

_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?\S*=\S*|\b(password|key|token|secret)=('[^']*'|\S*)", re.IGNORECASE)


def without_secrets(text: str) -> str:
    return _SECRETS.sub("", text)


def title_of(layer: QgsMapLayer) -> str:
    """A layer that was opened by its address is often named after it, and a key can be in any part of that."""
    name = layer.name()
    return tr("the online layer") if re.search(r"://|%3A%2F|\burl=", name, re.IGNORECASE) else without_secrets(name)
