"""Keeps passwords, keys and the user's name out of what the plugin shows, logs and names."""

from __future__ import annotations

import re
from pathlib import Path

from qgis.core import QgsMapLayer

from .branding import BACKEND, tr

_SECRETS = re.compile((BACKEND / "rooftrace/secrets.regex").read_text("utf-8"))


def without_secrets(text: str) -> str:
    return _SECRETS.sub("", text)


def without_user(text: str) -> str:
    """A home folder is written with either slash, in any case, doubled by `repr`, or shortened as in JOHNSM~1."""
    home = r"[\\/]+".join(map(re.escape, re.split(r"[\\/]", str(Path.home()))))
    text = re.sub(rf"(?i){home}(?!\w)", "~", text)
    text = re.sub(r"(?i)(?:\b[a-z]:)?[\\/]+(?:Users|home)[\\/]+[^\\/\"']+", "~", text)
    return re.sub(rf"(?i)(?<=[\\/]){re.escape(Path.home().name)}(?=[\\/])", "USER", text)


def title_of(layer: QgsMapLayer) -> str:
    """A layer that was opened by its address is often named after it, and a key can be in any part of that."""
    name = layer.name()
    return tr("the online layer") if re.search(r"://|%3A%2F|\burl=", name, re.IGNORECASE) else without_secrets(name)
