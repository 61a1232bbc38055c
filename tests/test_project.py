"""The notebooks run, the package is their export, and imports follow the layers."""

import ast

import pytest

from scripts.notebooks import NOTEBOOKS, PACKAGE, execute, fresh_export, modules, notebooks

LAYERS = [
    {"arrays", "threads", "blocks", "atomic"},
    {"terms"},
    {"bases"},
    {"transforms"},
    {"solvers"},
    {"measures"},
    {"expansion"},
    {"inputs", "testing", "datasets"},
    {"learning"},
    {"interpret", "series"},
    {"storage"},
    {"estimators"},
    {"loading"},
    {"plot"},
    {"views"},
    {"cli"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


@pytest.mark.parametrize("path", notebooks(), ids=lambda path: str(path.relative_to(NOTEBOOKS)))
def test_notebook_runs(path):
    cells = [cell for cell in execute(path).cells if cell.cell_type == "code" and cell.source]
    assert all(cell.execution_count for cell in cells)


def test_package_is_a_fresh_export():
    fresh, committed = fresh_export(), modules(PACKAGE)
    assert [name for name in fresh | committed if fresh.get(name) != committed.get(name)] == []


def imported_parts(path, source):
    """The top-level parts of the package that a module imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            base = ["anovalit", *path.parts[: len(path.parts) - node.level]] if node.level else []
            module = base + (node.module.split(".") if node.module else [])
            targets = [[*module, alias.name] for alias in node.names]
        elif isinstance(node, ast.Import):
            targets = [[*alias.name.split("."), ""] for alias in node.names]
        else:
            continue
        yield from (target[1] for target in targets if target[0] == "anovalit")


def test_imports_follow_the_layers():
    wrong = []
    for path, source in modules(PACKAGE).items():
        part = path.parts[0].removesuffix(".py")
        if not part.startswith("_"):
            others = set(imported_parts(path, source)) - {part}
            wrong += [(str(path), other) for other in others if DEPTH[other] > DEPTH[part]]
    assert wrong == []
