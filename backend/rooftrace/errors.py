"""Failures that the user can mend, and messages that each interface words in its own terms."""

from collections.abc import Callable, Iterator
from enum import StrEnum, auto
from string.templatelib import Template, convert


class Term(StrEnum):
    """An option or an action that Python, the command line and QGIS each call by another name."""

    AREA = auto()
    BANDS = auto()
    CRS = auto()
    DEVICE = auto()
    ON_CLASH = auto()
    OVERWRITE = auto()
    PIXEL_SIZE = auto()
    QUALITY = auto()
    ROADS = auto()
    WITH_LESSONS = auto()
    SURFACE = auto()
    DOWNLOAD_BEST = auto()
    DOWNLOAD_CLICKS = auto()
    ENABLE_GPU = auto()


def in_python(term: Term) -> str:
    actions = {
        Term.DOWNLOAD_BEST: 'rooftrace.download("best")', Term.DOWNLOAD_CLICKS: 'rooftrace.download("clicks")',
        Term.ENABLE_GPU: "pip install '.[gpu]'",
    }  # fmt: skip
    return actions.get(term, f"the keyword '{term}'")


class Message:
    """Text with terms in it, as in `t"Give it with {Term.CRS}."`. Users' own text is never taken for a term."""

    def __init__(self, text: str | Template | Message) -> None:
        self.parts: tuple[str | Term, ...] = tuple(_parts(text))

    def worded(self, name_of: Callable[[Term], str]) -> str:
        return "".join(name_of(part) if isinstance(part, Term) else part for part in self.parts)

    def __str__(self) -> str:
        return self.worded(in_python)


def _parts(text: object, format_spec: str = "") -> Iterator[str | Term]:
    match text:
        case Term():
            yield text
        case Message():
            yield from text.parts
        case RooftraceError():
            yield from text.message.parts
        case Template():
            for part in text:
                yield from (
                    [part] if isinstance(part, str) else _parts(convert(part.value, part.conversion), part.format_spec)
                )
        case _:
            yield format(text, format_spec)


class RooftraceError(Exception):
    """Bad input or a missing part. The message is one line that names the cause and the cure."""

    def __init__(self, text: str | Template | Message) -> None:
        self.message = Message(text)
        super().__init__(self.message)


class UnopenedImage(RooftraceError):
    """GDAL here cannot open it at all. The plugin then reads it through QGIS, which has more drivers."""


class NoImagery(RooftraceError):
    """A sound raster of another `kind`, which a folder may hold beside its imagery. If in doubt, it has a `size_px`."""

    def __init__(self, text: str | Template | Message, kind: str = "", size_px: int = 0) -> None:
        super().__init__(text)
        self.kind, self.size_px = kind, size_px


class DeviceError(RooftraceError):
    """The GPU cannot do the work. Unless it was asked for by name, the CPU then does."""


class NameClash(RooftraceError):
    """Regions that are to be imported have the names of the user's own."""


def first_line(error: BaseException) -> str:
    """The innermost reason that a library gave, fit to quote in a one-line message."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
