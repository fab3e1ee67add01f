"""rooftrace regions"""

__lazy_modules__ = ["rich.prompt"]

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, cast, get_args

import typer
from rich.prompt import Prompt
from typer import Option

from rooftrace import regions
from rooftrace.errors import NameClash
from rooftrace.options import TEACHING_STEPS, OnClash, TeachingOptions

from . import jobs
from .arguments import AsJson, DeviceOption, Overwrite, Steps
from .reporting import on_the_command_line, reporter

app = typer.Typer(rich_markup_mode=None)
WithLessons = Annotated[
    bool, Option("--with-lessons", help="Keep the labels and the imagery's paths, to move your own model.")
]


@app.callback(invoke_without_command=True)
def _regions(context: typer.Context, as_json: AsJson = False) -> None:
    """List, rename, remove and share the regions that were taught."""
    reporter.as_json = as_json
    if context.invoked_subcommand is None:
        list_regions()


@app.command("list")
def list_regions(as_json: AsJson = False) -> None:
    """Show the regions, and what they were taught on."""
    reporter.as_json |= as_json
    about, lines = regions.describe(), []
    for region in about["regions"]:
        lines.append(region["name"])
        for lesson in region["lessons"]:
            first, *more = lesson["images"]
            lines.append(f"  {lesson['labels']} on {first}" + (f" and {len(more)} more" if more else ""))
    if about["other_base"]:
        lines.append(
            "\nSome regions were taught on another model than this release's. They work as before, and "
            "`rooftrace regions reteach` moves them to it."
        )
    reporter.result("\n".join(lines), **about)


@app.command()
def rename(old: str, new: str) -> None:
    """Give a region another name."""
    regions.rename(old, new)
    list_regions()


@app.command()
def remove(name: str) -> None:
    """Take a region out of the model."""
    regions.remove(name)
    list_regions()


@app.command()
def undo() -> None:
    """Take back the last teaching, or any other change."""
    regions.undo()
    list_regions()


@app.command()
def redo() -> None:
    """Take back the last undo."""
    regions.redo()
    list_regions()


@app.command("export")
def export_model(
    file: Path,
    region: Annotated[str | None, Option(help="Only this one.")] = None,
    with_lessons: WithLessons = False,
    overwrite: Overwrite = False,
) -> None:
    """Write the regions as one file, without imagery, labels or paths."""
    regions.export_model(file, overwrite, region=region, with_lessons=with_lessons)
    reporter.result(f"Wrote {file}", message=f"Wrote {file}")


@app.command("import")
def import_model(
    file: Path,
    on_clash: Annotated[OnClash | None, Option(help="If names clash. A terminal asks, and a script refuses.")] = None,
    replacing: Annotated[bool, Option("--replace", help="Take the file in place of all your regions.")] = False,
    with_lessons: WithLessons = False,
) -> None:
    """Add a file's regions to yours."""
    attempt = partial(regions.import_model, file, replacing, with_lessons=with_lessons)
    try:
        imported = attempt(on_clash=on_clash or "refuse")
    except NameClash as clash:
        if on_clash or reporter.as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise
        print(clash.message.worded(on_the_command_line))
        answer = Prompt.ask("What now?", choices=list(get_args(OnClash)), default="keep-both")
        imported = attempt(on_clash=cast("OnClash", answer))
    if imported.lessons_left_out:
        reporter.problem("warning", imported.message)
    list_regions()


@app.command()
def reteach(steps: Steps = TEACHING_STEPS, device: DeviceOption = "auto") -> None:
    """Teach every region again, on the bundled model of this release."""
    with reporter.progress("Teaching") as progress:
        done = jobs.reteach(progress, TeachingOptions(steps, device))
    reporter.result(done["message"], **done)
