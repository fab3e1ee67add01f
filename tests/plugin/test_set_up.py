"""The private environment, built for real in the system's QGIS. The tests share it, and each leaves it working."""

import base64
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from commands import ROOT, succeed
from plugin_results import NO, YES, frame
from qgis_window import window
from strange_places import draw

ENVIRONMENT, RECEIPT = "environment", "environment/installed.txt"
PYTHON = Path(sys.base_prefix, "bin/python{}.{}".format(*sys.version_info))


@pytest.fixture(scope="module")
def _private(system_qgis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    (folder / "bin").mkdir()
    (folder / "bin" / PYTHON.name).symlink_to(PYTHON)
    with window(folder, PATH=f"/usr/bin:/bin:{folder / 'bin'}", PIP_COMPILE="0") as qgis:
        yield qgis
        shutil.rmtree(qgis.profile())


@pytest.fixture
def qgis(_private, image):
    _private.reset()
    _private.open_image(image)
    return _private


@pytest.fixture
def bare(qgis):
    qgis.process("uninstall")
    return qgis


@pytest.fixture
def ready(qgis):
    if not Path(qgis.profile(), RECEIPT).exists():
        assert qgis.process("setup") == {"PART": "detection"}
    return qgis


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """As the docs say to fill the folder."""
    folder = tmp_path_factory.mktemp("wheels")
    lists = (f"--requirement={ROOT / 'plugin' / name}" for name in ("requirements.txt", "requirements-setup.txt"))
    succeed(sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--dest", folder, *lists)
    return folder


def test_set_up_asks_first_and_names_the_size(bare, image):
    assert "rooftrace:setup" in bare.process("detect", INPUT=image, OUTPUT="TEMPORARY_OUTPUT")["error"]
    declined = bare.click("Detect", NO)
    assert "MB" in declined["questions"][0]
    assert declined["layers"] == []


def test_set_up_goes_through_qgiss_proxy(bare, server):
    bare.set_proxy(server[0], "me", "SECRET@1")
    bare.set_variables(PIP_RETRIES="0", PIP_INDEX_URL="https://packages.invalid/simple")
    step = bare.click("Detect", YES)
    assert f"CONNECT Basic {base64.b64encode(b'me:SECRET@1').decode()}" in server[1]
    assert "could not be set up" in step["messages"][0]
    assert "SECRET" not in str([step, bare.log()])


@pytest.mark.parametrize(("apple_silicon", "darwin", "says"), [(False, "24.1", "Intel"), (True, "22.6", "macOS 14")])
def test_a_mac_without_wheels_is_told_before_any_download(bare, apple_silicon, darwin, says):
    assert says in bare.set_up_as_a_mac(apple_silicon, darwin)["error"]


def test_an_unusable_gpu_is_explained_before_any_download(bare, tmp_path):
    (driver := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '470.256.02, 3.5, 2048'\n")
    driver.chmod(0o755)
    bare.set_variables(PATH=f"{tmp_path}:/usr/bin:/bin")
    assert "No usable NVIDIA GPU" in bare.click("Gpu", YES)["messages"][0]
    assert not Path(bare.profile(), ENVIRONMENT).exists()


def test_an_existing_python_that_is_too_old_is_explained(bare):
    [message] = set(bare.click("OwnPython", file="/usr/bin/python3")["messages"])
    bare.click("PrivatePython")
    assert "needs Python 3.15 or later" in message
    assert "Use the private Python again" in message


def test_an_existing_python_needs_no_set_up(bare):
    bare.click("OwnPython", file=sys.executable)
    step = bare.click()
    bare.click("PrivatePython")
    assert step["questions"] == []
    assert len(frame(step)) > 30


def test_a_folder_sets_up_the_interpreter_too(bare, wheels, tmp_path):
    """This machine's Python, packed as a standalone one is."""
    bare.set_variables(PATH="/usr/bin:/bin", https_proxy="http://127.0.0.1:9")
    folder = shutil.copytree(wheels, tmp_path / "folder", copy_function=os.symlink)
    assert "install_only.tar.gz in the folder" in bare.click("Wheels", file=folder)["messages"][0]
    with tarfile.open(folder / "cpython-3.15.1+0-any-install_only.tar.gz", "w:gz", compresslevel=0) as archive:
        archive.add(
            PYTHON.resolve().parents[1], "python", filter=lambda entry: None if "site-packages" in entry.name else entry
        )
    assert bare.click("Wheels", file=folder)["messages"] == ["Rooftrace is set up."]
    assert Path(bare.profile(), ENVIRONMENT, "bin/python").resolve().is_relative_to(bare.profile())
    assert len(frame(bare.click())) > 30


def test_one_click_repairs_an_interrupted_set_up(bare):
    interrupted = bare.click("Detect", YES, cancel=True)
    assert (interrupted["layers"], interrupted["engines"]) == ([], {})
    assert len(frame(bare.click("Detect", YES))) > 30
    assert bare.get("DeviceInUse") == "On the CPU"
    assert bare.click()["questions"] == []


def test_other_requirements_update_the_environment_in_place_and_offline(ready, tmp_path):
    receipt, witness = Path(ready.profile(), RECEIPT), Path(ready.profile(), ENVIRONMENT, "witness")
    receipt.write_text(receipt.read_text() + "older==1\n")
    witness.touch()
    assert "needs new packages" in ready.click("Detect", NO)["questions"][0]
    assert ready.click("Wheels", file=tmp_path)["messages"] == ["Rooftrace is set up."]
    assert witness.exists()


def test_an_upgrade_from_0_2_rebuilds_after_asking_and_keeps_regions_and_torch(bare, tmp_path):
    old = Path(bare.profile(), ENVIRONMENT)
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", old], check=True)
    for name in ("installed.txt", "installed-teaching.txt"):
        (old / name).write_text("# Python 3.11\nnumpy>=2.1,<3\n")
    (models := bare.folder / "home/models").mkdir(parents=True)
    shutil.copy(ROOT / "tests/stored/release-0.2/taught.rooftrace", models / "000001.rooftrace")
    step = bare.click("Detect", YES)
    [question] = step["questions"]
    assert "Your regions stay" in question
    assert "torch" in question
    assert len(frame(step)) > 30
    assert bare.regions() == ["general", "moss", "night"]
    image, labels = draw(tmp_path, "moss", 4)
    assert "held-out" in bare.process("teach", NAME="moss", INPUT=image, LABELS=labels, STEPS=20)["MESSAGE"]


def test_removing_the_packages_keeps_results_and_models(ready):
    ready.click("Import", file=ROOT / "tests/stored/format-2.rooftrace")
    ready.click()
    ready.click("Uninstall", YES)
    assert os.listdir(ready.profile()) == ["results"]
    assert list((ready.folder / "home/models").glob("*.rooftrace"))
