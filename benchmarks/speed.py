"""Whole-process time and memory, on Linux: python -m benchmarks.speed --help"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from rooftrace.model.file import save_models
from rooftrace.model.locations import bundled_path
from rooftrace.model.model_set import bundled_model

from . import geoai
from .inputs import MAKERS, job_inputs, made
from .places import KNOWN, LABELS, UNSEEN, print_row

ROOFTRACE = [sys.executable, "-m", "rooftrace"]
API = "import sys, rooftrace; rooftrace.detect(sys.argv[1], model=sys.argv[2])"
REPEAT_UNDER_S = 15
Folder = Annotated[Path, typer.Argument(help="Where the inputs are made, and kept.")]
app = typer.Typer(add_completion=False)


def apart[Result](work: Callable[..., Result], *arguments: object) -> Result:
    """In another process, since a command's peak memory counts that of the process that starts it."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def timed(*command: object, repeats: int = 3) -> str:
    """The median of the seconds, and the peak of the memory. Only a short command is repeated."""
    runs: list[tuple[float, int]] = []
    while len(runs) < (1 if runs and runs[0][0] > REPEAT_UNDER_S else repeats):
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"Failed: {command}")
        runs.append((time.perf_counter() - started, usage.ru_maxrss))
    return f"{sorted(runs)[len(runs) // 2][0]:.2f} s, {max(peak for _, peak in runs) / 1e6:.2f} GB"


@app.command()
def detect(
    folder: Folder,
    only: Annotated[list[str] | None, typer.Option(help=f"Of: {', '.join(MAKERS)}")] = None,
    api: bool = True,
    geoai_python: Annotated[Path | None, typer.Option(help="An interpreter that has geoai-py.")] = None,
    peers_run: Annotated[Path | None, typer.Option(help="The finished run of benchmarks/peer.toml.")] = None,
) -> None:
    """The command line, the Python API, and GeoAI with its defaults and tuned."""
    folder.mkdir(exist_ok=True)
    print_row("input", "command line", "Python", "GeoAI", "GeoAI, tuned")
    for name in only or MAKERS:
        image = apart(made, folder, name)
        with tempfile.TemporaryDirectory() as scratch:
            cells = [
                timed(
                    *ROOFTRACE, "detect", image, "-o", f"{scratch}/ours.gpkg", "--overwrite", "--model", bundled_path()
                )
            ]
            cells.append(timed(sys.executable, "-c", API, image, bundled_path()) if api else "-")
            if geoai_python and peers_run and name.endswith(".tif"):
                apart(geoai.save_weights, peers_run, weights := Path(scratch, "unet.pth"))
                program = geoai_python, "-c", geoai.PROGRAM, weights, image, scratch
                cells += [timed(*program, tuned, repeats=1) for tuned in ("", "tuned")]
        print_row(name, *cells)


@app.command()
def qgis(folder: Folder, names: list[str]) -> None:
    """The button in a real window, from the click to the layer. Then views of the first input."""
    tests = Path(__file__).parents[1] / "tests"
    sys.path.insert(0, str(tests))
    from qgis_window import play  # type: ignore[import-not-found]

    images = [str(made(folder, name)) for name in names]
    with tempfile.TemporaryDirectory() as scratch:
        variables = {"MAPPER_IMAGES": json.dumps(images), "ROOFTRACE_PYTHON": sys.executable}
        seen = play(tests / "in_qgis/stopwatch.py", Path(scratch), **variables)
    print_row("input", "seconds", "longest pause of the window")
    for name in [*images, "view"]:
        print_row(Path(name).name, *(", ".join(f"{s:.2f}" for s in column) for column in zip(*seen[name], strict=True)))


@app.command()
def heavy(folder: Folder) -> None:
    """Accra at the best quality and by an enlarging region. Then very many buildings, without the network."""
    model = bundled_model()
    with tempfile.TemporaryDirectory() as scratch:
        save_models(
            [replace(model, regions=(replace(model.regions[0], zoom=1.5),))], enlarging := Path(scratch, "model")
        )
        detect = *ROOFTRACE, "detect", made(folder, "accra.tif"), "-o", f"{scratch}/ours.gpkg", "--overwrite"
        print_row("--quality best", timed(*detect, "--model", bundled_path("best")))
        print_row("enlarged 1.5 times", timed(*detect, "--model", enlarging))
    for side in (18, 57):
        print_row(f"{side**2} blocks", timed(sys.executable, "-m", "benchmarks.millions", side))


@app.command()
def others(folder: Folder) -> None:
    """Help, evaluate, train and teach."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ROOFTRACE_HOME"] = scratch
        print_row("--help", timed(*ROOFTRACE, "--help"))
        found = [Path(scratch, f"{style}.gpkg") for style in ("squared", "traced")]
        for path in found:
            timed(*ROOFTRACE, "detect", made(folder, "accra.tif"), "-o", path, "--outlines", path.stem, repeats=1)
        print_row("evaluate, 11,000 buildings a side", timed(*ROOFTRACE, "evaluate", *found))
        place = json.dumps(str(KNOWN["vegas"].with_name("train")))
        recipe = f'run = "run"\nsteps = 100\npretrained = false\ntrain = [{{ kind = "buildings", folder = {place} }}]'
        Path(scratch, "recipe.toml").write_text(recipe, "utf-8")
        print_row("train, 100 steps", timed(*ROOFTRACE, "train", f"{scratch}/recipe.toml", repeats=1))
        for name in ("satellite", "kampala"):
            lesson = (KNOWN | UNSEEN)[name].with_name("teach")
            print_row(f"teach {name}", timed(*ROOFTRACE, "teach", name, lesson, "--labels", lesson / LABELS, repeats=1))


@app.command()
def jobs(folder: Folder) -> None:
    """Changes, export and heights on Accra. The larger registers repeat its buildings side by side."""
    with tempfile.TemporaryDirectory() as scratch:
        image, found, output = made(folder, "accra.tif"), Path(scratch, "found.gpkg"), ("--overwrite", "-o")
        print_row("detect", timed(*ROOFTRACE, "detect", image, "-o", found, repeats=1))
        surface, registers = apart(job_inputs, found, Path(scratch))
        commands = {
            "detect --surface": ("detect", image, "--surface", surface, *output, f"{scratch}/a.gpkg"),
            "changes, two dates": ("changes", image, image, *output, f"{scratch}/a.gpkg"),
            "export to .osm, less the known": ("export", found, "--except", registers[0], *output, f"{scratch}/a.osm"),
            "export to .xlsx": ("export", found, *output, f"{scratch}/a.xlsx"),
        } | {f"changes, {path.stem} rows": ("changes", path, image, *output, f"{scratch}/a.gpkg") for path in registers}
        for name, command in commands.items():
            print_row(name, timed(*ROOFTRACE, *command, repeats=1))


@app.command()
def many_regions(steps: int = 100) -> None:
    """A short teaching, on models of 1 and of 20 regions, which are copies of the general one."""
    model, lesson = bundled_model(), UNSEEN["kampala"].with_name("teach")
    for count in (1, 20):
        regions = [replace(model.regions[0], name=f"copy {number}") for number in range(1, count)]
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["ROOFTRACE_HOME"] = scratch
            save_models([replace(model, regions=(model.regions[0], *regions))], path := Path(scratch, "many"))
            timed(*ROOFTRACE, "regions", "import", path, repeats=1)
            teach = "teach", "a", lesson, "--labels", lesson / LABELS, "--steps", steps
            print_row(f"{count} regions", timed(*ROOFTRACE, *teach, repeats=1))


if __name__ == "__main__":
    app()
