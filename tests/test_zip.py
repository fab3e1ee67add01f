"""The zip, against the plugin repository's rules and against Qt 6."""

import configparser
import sys
import zipfile

import pytest

from commands import ROOT, succeed


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return succeed("bash", ROOT / "build.sh", tmp_path_factory.mktemp("zip")).stdout.strip()


def test_the_zip_suits_the_plugin_repository(path, tmp_path):
    with zipfile.ZipFile(path) as file:
        names = file.namelist()
        assert sum(member.compress_size for member in file.infolist()) <= 20_000_000
        file.extractall(tmp_path)
    assert {name.partition("/")[0] for name in names} == {"rooftrace"}
    assert {"rooftrace/LICENSE", "rooftrace/__init__.py", "rooftrace/resources/general.rooftrace"} <= set(names)
    assert not [name for name in names if name.endswith((".pyc", ".so", ".dll", ".exe")) or "/." in name]
    (metadata := configparser.ConfigParser()).read(tmp_path / "rooftrace/metadata.txt", "utf-8")
    requirements = "".join(file.read_text() for file in tmp_path.glob("rooftrace/requirements*.txt")).split()
    assert [
        line for line in requirements if "<" not in line or line.partition(">")[0] not in metadata["general"]["about"]
    ] == []
    succeed(sys.executable, "-m", "bandit", "--quiet", "--recursive", "--severity-level", "medium", tmp_path)


def test_every_widget_loads_under_pyqt6(path, tmp_path):
    zipfile.ZipFile(path).extractall(tmp_path)
    assert "widgets built" in succeed(sys.executable, "-P", ROOT / "tests/in_qgis/under_qt6.py", tmp_path).stdout
