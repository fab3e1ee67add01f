"""Keeps passwords and keys out of messages and stored lessons."""

import os
import re
from importlib.resources import files

_SECRETS = re.compile(files("rooftrace").joinpath("secrets.regex").read_text("utf-8"))


def without_secrets(text: str) -> str:
    """A path on disk stays whole, whatever its name looks like."""
    return text if os.path.exists(text) else _SECRETS.sub("", text)
