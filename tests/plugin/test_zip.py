"""The zip, against the plugin repository's rules and against Qt 6."""

import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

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
    assert {"rooftrace/LICENSE", "rooftrace/__init__.py", "rooftrace/python-version.txt"} <= set(names)
    assert {Path(name).stem for name in names if name.endswith(".rooftrace")} == {"fast", "best"}
    [pip] = tmp_path.glob("rooftrace/installer/*.whl")
    names += zipfile.ZipFile(pip).namelist()
    assert not [name for name in names if name.endswith((".pyc", ".so", ".dll", ".exe")) or "/." in name]
    succeed(sys.executable, "-m", "bandit", "--quiet", "--recursive", tmp_path)
    succeed(
        sys.executable, "-m", "bandit", "--quiet", "--recursive", "--ignore-nosec", "--tests=B101,B311,B405", tmp_path
    )


@pytest.mark.parametrize(("file", "extra"), [("requirements.txt", None), ("requirements-teaching.txt", "teach")])
def test_the_plugin_installs_the_packages_dependencies_within_bounds(file, extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = map(Requirement, project["optional-dependencies"][extra] if extra else project["dependencies"])
    lines = (ROOT / "plugin" / file).read_text("utf-8").splitlines()
    bounds = {each.name: each.specifier for each in map(Requirement, (x for x in lines if not x.startswith("#")))}
    for requirement in needed:
        bound = bounds.pop(requirement.name)
        assert "9999" not in bound
        assert all(clause.version in requirement.specifier for clause in bound)
    assert bounds == {}


def test_every_widget_loads_under_pyqt6(path, tmp_path):
    zipfile.ZipFile(path).extractall(tmp_path)
    assert "widgets built" in succeed(sys.executable, "-P", ROOT / "tests/in_qgis/under_qt6.py", tmp_path).stdout
