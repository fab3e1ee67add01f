"""Runs that are stopped and resumed, and runs on a real Dask cluster on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import pytest
from geopandas.testing import assert_geodataframe_equal

import commands
import rooftrace
from raster_files import pixels, write
from rooftrace.inference import prediction
from rooftrace.options import Options, ReadOptions
from rooftrace.pipeline.detection import Detection
from rooftrace.pipeline.writing import Destinations, write_detection

POSIX = os.name == "posix"


@pytest.fixture(scope="module")
def street(tmp_path_factory, village):
    """A narrow raster of a dozen blocks, and its buildings."""
    bands = np.tile(pixels(village / "village.tif")[:, 200:456], 16)
    path = write(tmp_path_factory.mktemp("street") / "street.tif", bands, tiled=True)
    return path, rooftrace.detect(path)


@contextmanager
def midway(*arguments):
    """The command line, once it has finished three blocks."""
    command = [*commands.ROOFTRACE, "detect", *arguments, "--json"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A shell's background job ignores it.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c if POSIX else None
    ) as process:
        while json.loads(process.stdout.readline()).get("done") != 3:
            pass
        yield process
        process.communicate()


def stopped(image, output, **options):
    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_detection(Detection([image], Options(**options)), Destinations(output), stop)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL] if POSIX else [signal.SIGTERM])
def test_a_stopped_run_resumes_to_the_same_result(street, tmp_path, stop):
    arguments = street[0], "-o", tmp_path / "a.gpkg", "--probability", tmp_path / "p.tif"
    with midway(*arguments) as process:
        process.send_signal(stop)
    assert not (tmp_path / "a.gpkg").exists()
    assert "Resuming" in commands.rooftrace("detect", *arguments).stderr
    assert_geodataframe_equal(geopandas.read_file(tmp_path / "a.gpkg"), street[1], check_dtype=False)
    assert sorted(os.listdir(tmp_path)) == ["a.gpkg", "p.tif"]


def test_a_full_disk_loses_no_finished_block(street, tmp_path):
    arguments = "detect", street[0], "-o", tmp_path / "a.fgb"
    assert "disk space" in commands.refusal(*arguments, preexec_fn=commands.disk_of(400_000))
    assert "Resuming" in commands.rooftrace(*arguments).stderr
    assert rooftrace.evaluate(tmp_path / "a.fgb", street[1])["matched_iou"] == 1


def test_finished_blocks_are_not_computed_again(street, tmp_path, monkeypatch):
    stopped(street[0], tmp_path / "a.gpkg")
    computed, predict, detection = [], prediction.predict, Detection([street[0]], Options())
    monkeypatch.setattr(prediction, "predict", lambda *block: computed.append(block) or predict(*block))
    write_detection(detection, Destinations(tmp_path / "a.gpkg"), lambda done, total: None)
    assert 0 < len(computed) <= detection.block_count - 3


@pytest.mark.parametrize("change", ["imagery", "model", "option"])
def test_old_blocks_are_never_mixed_with_new_ones(street, tmp_path, change, caplog):
    image = Path(shutil.copy(street[0], tmp_path))
    first = {
        "model": {"model": commands.ROOT / "tests/stored/format-1.rooftrace"},
        "option": {"reading": ReadOptions([3, 2, 1])},
    }
    if change == "imagery":
        write(image, pixels(street[0])[:, ::-1], tiled=True)
    stopped(image, tmp_path / "a.gpkg", **first.get(change, {}))
    if change == "imagery":
        shutil.copy(street[0], image)
    write_detection(Detection([image], Options()), Destinations(tmp_path / "a.gpkg"), lambda done, total: None)
    assert "starts afresh" in caplog.text
    assert_geodataframe_equal(geopandas.read_file(tmp_path / "a.gpkg"), street[1], check_dtype=False)


def test_two_runs_do_not_share_an_output(street, tmp_path):
    refusals = []

    def second_run(done, total):
        if done == 3:
            refusals.append(commands.refusal("detect", street[0], "-o", tmp_path / "a.gpkg"))

    write_detection(Detection([street[0]], Options()), Destinations(tmp_path / "a.gpkg"), second_run)
    assert "Another run" in refusals[0]
    assert len(geopandas.read_file(tmp_path / "a.gpkg")) == len(street[1])


def test_a_folder_in_the_journals_place_is_explained(street, tmp_path):
    (tmp_path / "a.gpkg.resume").mkdir()
    assert "a.gpkg.resume is needed for resuming" in commands.refusal("detect", street[0], "-o", tmp_path / "a.gpkg")


def test_a_change_to_the_code_in_any_folder_starts_afresh(street, tmp_path):
    shutil.copytree(commands.ROOT / "backend/rooftrace", tmp_path / "rooftrace")
    stopped(street[0], tmp_path / "a.gpkg")
    with (tmp_path / "rooftrace/inference/blocks.py").open("a") as source:
        source.write("\n")
    assert "starts afresh" in commands.rooftrace("detect", street[0], "-o", "a.gpkg", cwd=tmp_path).stderr


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and two workers."""
    distributed = pytest.importorskip("distributed")

    def dask(*arguments):
        shared = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file
        process = stack.enter_context(subprocess.Popen([sys.executable, "-m", "dask", *arguments, *shared]))
        stack.callback(process.kill)
        return process

    file = tmp_path / "scheduler.json"
    with ExitStack() as stack:
        dask("scheduler", "--port", "0")
        workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        deadline = time.monotonic() + 120
        while not file.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        with distributed.Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(2, 120)
            address = client.scheduler.address
        yield address, workers


def test_a_cluster_gives_the_local_result_also_when_a_worker_dies(street, cluster, tmp_path):
    address, workers = cluster
    assert_geodataframe_equal(rooftrace.detect(street[0], scheduler=address), street[1])
    assert all("openvino" in Path(f"/proc/{worker.pid}/maps").read_text() for worker in workers)
    with midway(street[0], "-o", tmp_path / "a.gpkg", "--scheduler", address):
        workers[0].kill()
    assert_geodataframe_equal(geopandas.read_file(tmp_path / "a.gpkg"), street[1], check_dtype=False)
