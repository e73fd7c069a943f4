"""The package as others get it: light to import, documented, and free of the book's tools."""

import ast
import graphlib
import inspect
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distributions, packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from book.extension.api import public_modules, public_names

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
HEAVY = {"scipy", "pandas", "matplotlib", "skfem", "joblib", "openpyxl", "IPython"}
BOOK_TOOLS = ["jupyter_book", "sphinx", "nbformat", "nbgrader", "pytest", "deepxde", "book"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_importing_loads_no_heavy_library():
    code = "import sys, torch; old = {*sys.modules}; import pinnlib; print(*{*sys.modules} - old)"
    loaded = run(sys.executable, "-c", code, cwd=ROOT).split()
    assert "pinnlib" in loaded
    assert {name.split(".")[0] for name in loaded} & HEAVY == set()


def test_no_modules_import_each_other():
    """Imports inside functions, and those for type checkers, count too."""
    paths = (ROOT / "pinnlib").rglob("*.py")
    files = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    imports = {module.removesuffix(".__init__"): set() for module in files}
    for module, path in files.items():
        found = imports[module.removesuffix(".__init__")]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                origin = resolve_name(relative, module.rpartition(".")[0])
                names = [f"{origin}.{alias.name}" for alias in node.names]
                found |= {name if name in imports else origin for name in names}
    assert "pinnlib.display" in imports["pinnlib.pinn.fit"]
    graphlib.TopologicalSorter(imports).prepare()  # A CycleError names the modules.


def test_each_public_name_has_an_example():
    names = public_names()
    assert "pinnlib.display.slider" in names
    assert [name for name, value in names.items() if ">>>" not in (value.__doc__ or "")] == []
    for module in public_modules():
        for name in module.__all__:
            value = getattr(module, name)
            if not callable(value) and not inspect.ismodule(value):  # Data has no docstring.
                assert re.search(rf">>> .*\b{name}\b", module.__doc__), f"{module.__name__}.{name}"


def requirements(*extras):
    groups = [PROJECT["optional-dependencies"][name] for name in extras]
    return [Requirement(line) for line in sum(groups, PROJECT["dependencies"])]


@pytest.mark.parametrize("python", ["3.11.2", "3.11.5", "3.12.0", "3.13.0", "3.14.1", "3.14.2"])
def test_each_requirement_has_one_pin_that_suits_the_python_version(python):
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    listed = [Requirement(line) for line in lines if not line.startswith("#")]
    active = [
        r for r in listed if not r.marker or r.marker.evaluate({"python_full_version": python})
    ]
    pins = {canonicalize_name(r.name): str(r.specifier).removeprefix("==") for r in active}
    assert len(active) == len(pins) == len({r.name for r in listed})
    for needed in requirements(*PROJECT["optional-dependencies"]):
        assert pins[needed.name] in needed.specifier
    for installed in distributions():
        if pins.get(canonicalize_name(installed.name)) == installed.version:
            assert python in SpecifierSet(installed.metadata.get("Requires-Python", "")), (
                installed.name
            )


def test_conda_gets_each_requirement_with_the_same_bounds():
    conda = yaml.safe_load((ROOT / "environment.yml").read_text(encoding="utf-8"))["dependencies"]
    renamed = {"pytorch-cpu": "torch", "matplotlib-base": "matplotlib"}
    lines = [
        line for line in conda[:-1] + conda[-1]["pip"] if not line.startswith(("-", "python="))
    ]
    offered = {
        canonicalize_name(renamed.get(r.name, r.name)): r.specifier for r in map(Requirement, lines)
    }
    wanted = {r.name: r.specifier for r in requirements("book", "test", "course")}
    assert offered == wanted | {"pip": SpecifierSet()}


def test_each_imported_library_is_declared():
    providers = packages_distributions()
    for path in (ROOT / "pinnlib").rglob("*.py"):
        extras = {"course"} & {path.parent.name} | ({"mesh"} if path.stem == "meshes" else set())
        declared = {r.name for r in requirements(*extras)}
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import) or isinstance(node, ast.ImportFrom) and not node.level:
                library = getattr(node, "module", node.names[0].name).split(".")[0]
                if library not in {"pinnlib", *sys.stdlib_module_names}:
                    assert declared & set(map(canonicalize_name, providers[library])), (
                        path,
                        library,
                    )


def test_the_citation_names_this_release():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert (citation["version"], citation["license"]) == (PROJECT["version"], PROJECT["license"])


USE = f"""
import sys
sys.path.insert(0, sys.argv[1])
sys.modules.update(dict.fromkeys({BOOK_TOOLS}))  # Importing any of these now fails.
import pinnlib as pl
import pinnlib.display

assert pl.__file__.startswith(sys.argv[1])
box = pl.Box(t=(0, 1))
start = pl.Term(box.at(t=0), lambda u: u - 1)
decay = pl.Problem(pl.Term(box, lambda u, u_t: u_t + u), {{"ic": start}})
print(pl.train(decay, steps=1500, points=32, network=(16, 16)).predict(t=[1.0])["u"][0])
"""


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_it_installs_and_solves_a_problem_outside_the_checkout(route, tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    shutil.copytree(ROOT / "pinnlib", source / "pinnlib")
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, source)
    pip, offline = (
        [sys.executable, "-m", "pip"],
        ["--no-deps", "--no-index", "--no-build-isolation"],
    )
    if route == "wheel":
        run(*pip, "wheel", *offline, source, cwd=tmp_path)
        [package] = tmp_path.glob("*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        for step in ["init"], ["add", "."], ["commit", "-m", "A copy"]:
            run(*git, *step, cwd=source)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", target, package, cwd=tmp_path)

    [installed] = distributions(path=[str(target)])
    needed = {
        r.name.replace("-", "_") for r in map(Requirement, installed.requires) if not r.marker
    }
    assert "torch" in needed and needed.isdisjoint(
        [*BOOK_TOOLS, "jupyterlab", "ipywidgets", "joblib"]
    )
    for path in (ROOT / "pinnlib/results").glob("*.csv"):
        assert (target / path.relative_to(ROOT)).exists()
    assert float(run(sys.executable, "-c", USE, target, cwd=tmp_path)) == pytest.approx(
        0.368, abs=0.003
    )
