"""Every public name serves help(): each parameter, what comes back, and an example that runs."""

import doctest
import functools
import inspect
import re
from typing import Any

import numpy as np
import pytest

import pyinverse as pi
from pyinverse.experiments import datasets
from pyinverse.linalg.factor import Factor

# Methods that the library, a subclass or another library's solver calls, rather than a user.
# They, and those whose names end in _rows, need only a docstring.
HOOKS = {
    *("matvec", "rmatvec", "matmat", "rmatmat", "eigs", "apply_columns", "require_single"),
    *("multiplier", "solver", "signal_ndim", "lags", "nearest", "from_error_filter"),
    *("public", "unweighted_map"),
    *("value", "gradient", "quadratic", "information", "mean_variance"),
    *("checked", "joined", "taken", "weighted", "with_variances"),
    *("terms", "curvature", "layers", "layers_like", "require_fit"),
    *("require_score", "variants", "noise_shape", "denoise_grid", "mean_of", "mean_like"),
    *("spectrum", "reach", "root_reach", "without_baseline", "level_doubts"),
    *("spectrum_beside", "prior_of", "information_formula"),
}


def is_ours(obj):
    return getattr(obj, "__module__", "").startswith("pyinverse")


def public_names(module):
    for name in module.__all__:
        obj = getattr(module, name)
        if inspect.ismodule(obj):
            yield from public_names(obj)
        elif is_ours(obj):
            yield f"{module.__name__}.{name}", obj


def public_members(cls):
    """As (class, name), each under the class that defines it."""
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), None)
        if is_ours(owner) and (not name.startswith("_") or name == "__call__"):
            yield owner, name


NAMES = dict([*public_names(pi), *public_names(datasets)])
MEMBERS = {
    f"{owner.__name__}.{name}": getattr(owner, name)
    for cls in filter(inspect.isclass, NAMES.values())
    for owner, name in public_members(cls)
}
ROUTINES = {name: member for name, member in MEMBERS.items() if inspect.isroutine(member)}
BRIEF = {
    name: member
    for name, member in MEMBERS.items()
    if isinstance(member, property | functools.cached_property)
    or (name in ROUTINES and (name.endswith("_rows") or name.partition(".")[2] in HOOKS))
}
FULL = NAMES | {name: member for name, member in ROUTINES.items() if name not in BRIEF}


def parameters_of(obj):
    """A user makes no abstract class and no factor, and an exception takes only its message."""
    if inspect.isabstract(obj) or (inspect.isclass(obj) and issubclass(obj, (Exception, Factor))):
        return {}
    parameters = inspect.signature(obj).parameters
    return {name: parameter for name, parameter in parameters.items() if name != "self"}


def described_in(docstring):
    sections = re.findall(r"^(?:Args|Attributes):\n((?: {4}.*\n?)+)", docstring, re.MULTILINE)
    return set(re.findall(r"^ {4}\**(\w+): \S", "".join(sections), re.MULTILINE))


@pytest.mark.parametrize("name", BRIEF)
def test_properties_and_hooks_have_a_docstring(name):
    assert inspect.getdoc(BRIEF[name])


@pytest.mark.parametrize("name", FULL)
def test_parameters_and_result_are_described(name):
    obj = FULL[name]
    docstring, parameters = inspect.getdoc(obj) or "", parameters_of(obj)
    assert set(parameters) - described_in(docstring) == set()
    untyped = [key for key, p in parameters.items() if p.annotation in (Any, "Any", p.empty)]
    assert untyped == []
    if inspect.isroutine(obj) and inspect.signature(obj).return_annotation not in (None, "None"):
        assert "\nReturns:\n" in docstring


@pytest.mark.parametrize("name", FULL)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring = inspect.getdoc(FULL[name]) or ""
    test = doctest.DocTestParser().get_doctest(docstring, {"np": np, "pi": pi}, name, None, 0)
    assert test.examples
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    report = []
    assert runner.run(test, out=report.append).failed == 0, "".join(report)
