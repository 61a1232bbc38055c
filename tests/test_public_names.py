"""Every public function, class, method and property has a docstring, and a notebook's example uses it.

`test_project.py` runs the notebooks. Constants and type aliases can have no docstring, and are left out.
"""

import ast
import inspect
from functools import cache, cached_property
from importlib import import_module
from types import FunctionType, ModuleType

import nbformat
import pytest

from scripts.notebooks import NOTEBOOKS, PACKAGE, notebooks


@cache
def examples(path):
    """The bare names, and the imported names and attributes, in the cells that a notebook does not export."""
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    run = [source for source in cells if "#| export" not in source and "#| eval: false" not in source]
    code = [
        line for source in run for line in source.splitlines() if not line.lstrip().startswith(("%", "!"))
    ]
    nodes = list(ast.walk(ast.parse("\n".join(code))))
    bare = {node.id for node in nodes if isinstance(node, ast.Name)}
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and "anovalit" in node.module]
    imported = {alias.name for node in imports for alias in node.names}
    return bare, (imported & bare) | {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def gaps(module, own, anywhere):
    """What a module's public names lack, if its notebook's examples use `own` and all others `anywhere`."""
    for name in module.__all__:
        value = getattr(module, name)
        if not callable(value) or getattr(value, "__module__", None) != module.__name__:
            continue
        if not value.__doc__ or value.__doc__.startswith(
            f"{name}("
        ):  # a dataclass's default is its signature
            yield f"{name} has no docstring"
        if name not in own | anywhere:
            yield f"{name} has no example"
        for member, item in [*vars(value).items()] if inspect.isclass(value) else ():
            is_code = isinstance(item, FunctionType | classmethod | staticmethod | property | cached_property)
            if is_code and not member.startswith("_") and member not in inspect.get_annotations(value):
                if not any(
                    getattr(base, member, None).__doc__ for base in value.__mro__ if member in vars(base)
                ):
                    yield f"{name}.{member} has no docstring"
                if member not in anywhere:
                    yield f"{name}.{member} has no example"


SOURCES = [path for path in notebooks() if path.is_relative_to(NOTEBOOKS / "api") and path.stem != "overview"]


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(NOTEBOOKS / "api")))
def test_public_names_have_docstrings_and_examples(path):
    parts = [part for part in path.relative_to(NOTEBOOKS / "api").with_suffix("").parts if part != "package"]
    anywhere = set().union(*(examples(other)[1] for other in notebooks()))
    assert list(gaps(import_module(".".join([PACKAGE.name, *parts])), examples(path)[0], anywhere)) == []


def test_the_check_finds_each_kind_of_gap():
    module = ModuleType("sample")
    source = """
__all__ = ["bare", "Shown"]
def bare(): pass
class Shown:
    "Documented."
    @property
    def size(self): pass
"""
    exec(source, vars(module))
    expected = [
        f"{name} has no {what}" for name in ("bare", "Shown.size") for what in ("docstring", "example")
    ]
    assert list(gaps(module, {"Shown"}, set())) == expected
