"""Rooftrace away from its checkout."""

import os
import shutil
import sys

import pytest

import rooftrace
from commands import ROOFTRACE, ROOT, run, succeed


def test_pip_installs_it_from_git_with_its_model(tmp_path):
    source = tmp_path / "source"
    files = succeed("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.splitlines()
    for name in (name for name in files if (ROOT / name).exists()):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    for step in ("init", "add .", "-c user.name=test -c user.email= commit -m copy"):
        succeed("git", *step.split(), cwd=source)
    succeed(
        sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", f"git+{source.as_uri()}"
    )
    shutil.rmtree(source)

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = "import rooftrace.model.locations as l, rooftrace_training as t; print(l.bundled_path(), t.__file__)"
    assert succeed(sys.executable, "-c", where, **elsewhere).stdout.count(str(tmp_path / "site")) == 2
    assert "synthetic" in succeed(tmp_path / "site/bin/rooftrace", "demo", **elsewhere).stdout
    demo = tmp_path / "rooftrace-demo"
    assert rooftrace.evaluate(demo / "buildings.gpkg", demo / "truth.gpkg")["f1"] > 0.85
    assert (demo / "preview.png").exists()


def test_help_loads_no_heavy_library():
    imports = succeed(sys.executable, "-X", "importtime", *ROOFTRACE[1:], "--help").stderr
    assert "typer" in imports
    assert not {"numpy", "pydantic", "rasterio", "torch"} & set(imports.split())


def test_the_regions_come_with_the_package():
    assert "general" in succeed(sys.executable, "-c", "import rooftrace; print(rooftrace.regions.describe())").stdout


def test_run_says_what_to_do_about_an_old_python(tmp_path):
    for name in ("run", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".python-version").write_text("3.99\n")
    done = run("bash", tmp_path / "run", "true")
    assert done.returncode == 1
    assert "needs Python 3.99 or later" in done.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_detection_loads_no_torch_and_opens_no_connection(village, tmp_path, quality, request):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    (home := tmp_path / "home").mkdir()
    # OpenVINO's telemetry keeps quiet by itself where CI is set.
    variables = {"PATH": os.environ["PATH"], "HOME": str(home)}
    if quality == "best":
        request.getfixturevalue("downloaded")
        variables["ROOFTRACE_HOME"] = os.environ["ROOFTRACE_HOME"]
    watch = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=socket,openat", "--output", tmp_path / "calls"]
    succeed(
        *watch,
        *ROOFTRACE,
        "detect",
        village / "village.tif",
        "-o",
        tmp_path / "a.gpkg",
        "--device=cpu",
        f"--quality={quality}",
        env=variables,
    )
    calls = (tmp_path / "calls").read_text()
    assert "village.tif" in calls
    assert "AF_INET" not in calls
    assert "libtorch" not in calls
    assert {file.parent for file in home.rglob("*") if file.is_file()} <= {home / ".local/share/rooftrace/cache"}
