"""The notebooks run, the package is their export, and imports follow the layers."""

import pytest

from scripts.layers import DEPTH, imported_modules, part_of
from scripts.notebooks import NOTEBOOKS, PACKAGE, execute, fresh_export, modules, notebooks


@pytest.mark.parametrize("path", notebooks(), ids=lambda path: str(path.relative_to(NOTEBOOKS)))
def test_notebook_runs(path):
    cells = [cell for cell in execute(path).cells if cell.cell_type == "code" and cell.source]
    assert all(cell.execution_count for cell in cells)


def test_package_is_a_fresh_export():
    fresh, committed = fresh_export(), modules(PACKAGE)
    assert [name for name in fresh | committed if fresh.get(name) != committed.get(name)] == []


def test_imports_follow_the_layers():
    wrong = []
    for path, source in modules(PACKAGE).items():
        part = path.parts[0].removesuffix(".py")
        if not part.startswith("_"):
            others = set(map(part_of, imported_modules(path, source))) - {part}
            wrong += [(str(path), other) for other in others if DEPTH[other] > DEPTH[part]]
    assert wrong == []
