"""The packages declare what they import, each with a lowest version that can really be installed."""

import ast
import os
import sys
import tomllib
from importlib import metadata
from itertools import chain

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from support import ROOT

PACKAGES = [ROOT / "core", *sorted(ROOT.glob("providers/*/")), *sorted(ROOT.glob("plugins/*/"))]
each_package = pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)


def requirements(package):
    project = tomllib.loads((package / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project.get("optional-dependencies", {}).values()
    return [Requirement(line) for line in chain(project["dependencies"], *extras)]


def floors(package):
    """The lowest version of each third-party dependency; None where the package names none."""
    found = {}
    for requirement in requirements(package):
        if not requirement.name.startswith("warmprefix"):
            lowest = [Version(bound.version) for bound in requirement.specifier if bound.operator == ">="]
            found[canonicalize_name(requirement.name)] = max(lowest, default=None)
    return found


def top_level_imports(package):
    """What a package's modules import as they load. An import inside a function or an `if` may be optional."""
    names = set()
    for path in package.glob("src/**/*.py"):
        for statement in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(statement, ast.Import):
                names.update(alias.name for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom) and statement.level == 0:
                names.add(statement.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


@pytest.fixture(scope="module")
def distributions():
    return metadata.packages_distributions()


@each_package
def test_every_dependency_has_a_floor(package):
    assert [name for name, floor in floors(package).items() if floor is None] == []


@each_package
def test_every_import_is_declared(package, distributions):
    declared = {canonicalize_name(requirement.name) for requirement in requirements(package)}
    own = {path.name for path in package.glob("src/*")}
    undeclared = set()
    for module in top_level_imports(package) - own:
        providers = {canonicalize_name(name) for name in distributions.get(module, [module])}
        if not providers & declared:
            undeclared.add(module)
    # pytest is what loads the modules that import it, and pydantic fixes the version of its core.
    assert undeclared - {"pytest", "pydantic_core"} == set()


@pytest.mark.skipif(not os.environ.get("WARMPREFIX_FLOORS"), reason="runs under .ci/floors")
@each_package
def test_the_floors_are_what_is_installed(package):
    """A floor that the resolver had to raise would go untested. Another dependency may ask for a later patch."""
    for name, floor in floors(package).items():
        installed = Version(metadata.version(name))
        assert (installed.major, installed.minor) == (floor.major, floor.minor), f"{name}>={floor} gave {installed}"
