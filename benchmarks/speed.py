"""Whole-process time and memory, on Linux: python -m benchmarks.speed --help"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import rooftrace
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
                for tuned in ("", "tuned"):
                    cost = timed(*program, tuned, repeats=1)
                    iou = apart(rooftrace.evaluate, f"{scratch}/theirs.gpkg", f"{scratch}/ours.gpkg")["iou"]
                    cells.append(f"{cost}, area IoU with ours {iou}")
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
        detect = *ROOFTRACE, "detect", "-o", f"{scratch}/ours.gpkg", "--overwrite"
        for name in ("tile.tif", "accra.tif"):
            print_row(f"{name}, best", timed(*detect, made(folder, name), "--model", bundled_path("best")))
        print_row("enlarged 1.5 times", timed(*detect, made(folder, "accra.tif"), "--model", enlarging))
    for side in (18, 57):
        print_row(f"{side**2} blocks", timed(sys.executable, "-m", "benchmarks.millions", side))


@app.command()
def others() -> None:
    """Help, train and teach."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ROOFTRACE_HOME"] = scratch
        print_row("--help", timed(*ROOFTRACE, "--help"))
        place = json.dumps(str(KNOWN["vegas"].with_name("train")))
        recipe = f'run = "run"\nsteps = 100\npretrained = false\ntrain = [{{ kind = "buildings", folder = {place} }}]'
        Path(scratch, "recipe.toml").write_text(recipe, "utf-8")
        print_row("train, 100 steps", timed(*ROOFTRACE, "train", f"{scratch}/recipe.toml", repeats=1))
        for name in ("satellite", "kampala"):
            lesson = (KNOWN | UNSEEN)[name].with_name("teach")
            print_row(f"teach {name}", timed(*ROOFTRACE, "teach", name, lesson, "--labels", lesson / LABELS, repeats=1))


@app.command()
def jobs(folder: Folder, name: str = "accra.tif") -> None:
    """The jobs that start from buildings. The larger registers repeat those of the image side by side."""
    with tempfile.TemporaryDirectory() as scratch:
        image, found, output = str(made(folder, name)), f"{scratch}/found.gpkg", f"{scratch}/a"
        timed(*ROOFTRACE, "detect", image, "-o", found, repeats=1)
        surface, points, near, far = map(str, apart(job_inputs, Path(found), Path(scratch)))
        layer, osm, sheet = (f"{output}.{suffix}" for suffix in ("gpkg", "osm", "xlsx"))
        replacing = {"overwrite": True}
        calls: dict[str, tuple[list[str], list[str], Mapping[str, object]]] = {
            "heights": (["detect", image, "--surface", surface, "-o", layer], [image], {"surface": surface}),
            "outline": (["outline", image, "--at", points, "-o", layer], [image, points], {}),
            "a register": (["changes", near, image, "-o", layer], [near, image], {}),
            "a large register": (["changes", far, image, "-o", layer], [far, image], {}),
            "two dates": (["changes", image, image, "-o", layer], [image, image], {}),
            ".osm": (["export", found, "--except", near, "-o", osm], [found, osm], replacing | {"known": near}),
            ".xlsx": (["export", found, "-o", sheet], [found, sheet], replacing),
            "evaluate": (["evaluate", found, near], [found, near], {}),
        }
        print_row("job", "command line", "Python")
        for job, (command, arguments, keywords) in calls.items():
            program = f"import rooftrace; rooftrace.{command[0]}(*{arguments!r}, **{keywords!r})"
            both = [*ROOFTRACE, *command, "--overwrite"], [sys.executable, "-c", program]
            print_row(job, *(timed(*each, repeats=1) for each in both))


@app.command()
def busy(folder: Folder, steps: int = 200) -> None:
    """A detection and a teaching: alone, and beside a busy process for each core, which leaves them half."""
    lesson = UNSEEN["kampala"].with_name("teach")
    for others in (0, os.process_cpu_count() or 1):
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
            os.environ["ROOFTRACE_HOME"] = scratch
            for _ in range(others):
                running.callback(running.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: 0"])).kill)
            detect = "detect", made(folder, "accra.tif"), "-o", f"{scratch}/a.gpkg"
            teach = "teach", "a", lesson, "--labels", lesson / LABELS, "--steps", steps
            print_row(f"beside {others}", *(timed(*ROOFTRACE, *each, repeats=1) for each in (detect, teach)))


@app.command()
def cluster(folder: Folder, name: str = "accra.tif") -> None:
    """The processor time that stays in the command, and that of a worker."""
    from distributed import Client

    with (
        Client(n_workers=1, threads_per_worker=2, dashboard_address=None) as client,
        tempfile.TemporaryDirectory() as scratch,
    ):
        command = *ROOFTRACE, "detect", str(made(folder, name)), "-o", f"{scratch}/a.gpkg", "--scheduler"
        _, _, usage = os.wait4(subprocess.Popen([*command, client.scheduler.address]).pid, 0)
        print_row(
            f"command {usage.ru_utime + usage.ru_stime:.1f} s",
            f"worker {sum(client.run(time.process_time).values()):.1f} s",
        )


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
