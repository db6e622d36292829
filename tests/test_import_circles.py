"""No module imports itself by way of others, even inside a function or only for types."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import pyinverse as pi


def imports_by_module(root):
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts): path
        for path in root.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in paths}
    graph = {}
    for name, path in paths.items():
        targets = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                targets.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                source = resolve_name(relative, name.rpartition(".")[0])
                submodules = (f"{source}.{alias.name}" for alias in node.names)
                targets.update(sub if sub in modules else source for sub in submodules)
        graph[name.removesuffix(".__init__")] = targets & modules
    return graph


def circle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


def test_the_package_has_no_circle():
    graph = imports_by_module(Path(pi.__file__).parent)
    assert circle_in(graph) == []


@pytest.mark.parametrize(
    "statement", ["from .b import f", "from . import b", "import top.b", "from top.b import f"]
)
def test_a_hidden_circle_is_found(tmp_path, statement):
    root = tmp_path / "top"
    root.mkdir()
    (root / "a.py").write_text(f"def g():\n    {statement}\n")
    (root / "b.py").write_text("from .a import g\n")
    assert set(circle_in(imports_by_module(root))) == {"top.a", "top.b"}
