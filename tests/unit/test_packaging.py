import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.paths import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
PORTIONS = [
    ROOT / each for each in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
]


def names_of(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


@pytest.mark.parametrize("portion", PORTIONS, ids=lambda portion: portion.parent.name)
class TestAPortionOfThePackage:
    def test_its_top_folder_is_no_package(self, portion):
        assert not (portion.parent / "__init__.py").exists(), (
            "`operator` would shadow the standard library's module, and crash Python"
        )

    def test_it_does_not_hide_the_other_portions(self, portion):
        assert not (portion / "__init__.py").exists()

    def test_each_folder_of_code_is_a_package(self, portion):
        folders = {path.parent for path in portion.rglob("*.py")}
        assert [each for each in folders if not (each / "__init__.py").exists()] == []

    def test_each_subpackage_is_marked_as_typed(self, portion):
        packages = [path.parent for path in portion.glob("*/__init__.py")]
        assert packages
        assert [each for each in packages if not (each / "py.typed").exists()] == []


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Import(names):
                yield from (each.name.partition(".")[0] for each in names)
            case ast.ImportFrom(module, level=0):
                yield module.partition(".")[0]


def test_what_the_package_imports_is_declared_and_only_the_local_cluster_needs_the_extra():
    distributions = packages_distributions()
    always = names_of(PROJECT["dependencies"])
    local = always | names_of(PROJECT["optional-dependencies"]["local"])
    undeclared = {
        (path.relative_to(ROOT).as_posix(), module)
        for portion in PORTIONS
        for path in portion.rglob("*.py")
        for module in set(imports_of(path)) - sys.stdlib_module_names - {"maar"}
        if not names_of(distributions[module]) & (local if path.parent.name == "local" else always)
    }
    assert undeclared == set()


def test_every_dependency_is_pinned_within_its_range():
    pins = re.findall(r"^(\S+)==(\S+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    versions = {canonicalize_name(name): version for name, version in pins}
    groups = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
    for requirement in (Requirement(each) for group in groups for each in group):
        if requirement.name != "maar":
            assert versions[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_chart_installs_this_version():
    chart = yaml.safe_load((ROOT / "charts/maar/Chart.yaml").read_text())
    assert chart["appVersion"] == PROJECT["version"]
