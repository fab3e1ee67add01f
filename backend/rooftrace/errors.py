"""Failures that the user can mend."""


class RooftraceError(Exception):
    """Bad input or a missing part. The message is one line that names the cause and the cure."""


class UnopenedImage(RooftraceError):
    """GDAL here cannot open it at all. The plugin then reads it through QGIS, which has more drivers."""


def first_line(error: BaseException) -> str:
    """The innermost reason that a library gave, fit to quote in a one-line message."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
