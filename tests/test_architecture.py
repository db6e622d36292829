"""The rules that keep a new noise or prior to one file."""

import ast
import inspect
from pathlib import Path

import pytest

import pyinverse as pi
from pyinverse import covariances, likelihoods, priors

PACKAGE = Path(pi.__file__).parent
API = "pyinverse.inference.api"


def name_of(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


PATHS = {name_of(path): path for path in PACKAGE.rglob("*.py")}
TREES = {name: ast.parse(path.read_text("utf-8")) for name, path in PATHS.items()}


def within(*packages):
    return sorted(name for name in TREES if f"{name}.".startswith(tuple(f"{p}." for p in packages)))


def imports_of(module):
    """All that it imports of the library, also within functions and for type checking."""
    package = module if PATHS[module].name == "__init__.py" else module.rpartition(".")[0]
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            source = ".".join(base + ([node.module] if node.module else []))
            for alias in node.names:
                member = f"{source}.{alias.name}"
                found.add(member if member in TREES else source)
    return found & TREES.keys()


def names_in(module):
    """Every identifier that it uses or imports."""
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name"}
    nodes = ast.walk(TREES[module])
    return {getattr(node, fields[type(node)]) for node in nodes if type(node) in fields}


def test_only_the_package_imports_the_public_calls():
    importers = [module for module in TREES if imports_of(module) & set(within(API))]
    assert importers == ["pyinverse.inference"]


@pytest.mark.parametrize("module", within("pyinverse.inference"))
def test_nothing_in_inference_calls_a_public_call(module):
    public = {n for n in pi.inference.__all__ if inspect.isfunction(getattr(pi.inference, n))}
    used = {node.id for node in ast.walk(TREES[module]) if isinstance(node, ast.Name)}
    assert {"reconstruct", "admm", "agem"} <= public
    assert not used & public


@pytest.mark.parametrize("module", within("pyinverse.inference.solvers"))
def test_solvers_name_no_concrete_prior_or_noise(module):
    bases = (priors.Prior, likelihoods.Likelihood, covariances.Covariance)
    concrete = {
        name
        for package in (priors, likelihoods, covariances)
        for name, member in inspect.getmembers(package, inspect.isclass)
        if issubclass(member, bases) and member not in bases
    }
    assert {"SparsePrior", "PoissonNoise", "DiagonalCov"} <= concrete
    assert not names_in(module) & concrete
