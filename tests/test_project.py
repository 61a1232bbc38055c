"""The notebooks run, the package is their export, and imports follow the layers."""

import re
import shutil
import sys

import nbformat
import pytest

from scripts.layers import DEPTH, imported_modules, part_of
from scripts.notebooks import NOTEBOOKS, PACKAGE, execute, fresh_export, modules, notebooks, synchronise
from scripts.site import broken_links, readme


@pytest.mark.parametrize("path", notebooks(), ids=lambda path: str(path.relative_to(NOTEBOOKS)))
def test_notebook_runs(path):
    cells = [cell for cell in execute(path).cells if cell.cell_type == "code" and cell.source]
    assert all(cell.execution_count for cell in cells)


def test_tutorials_need_no_development_tool():
    code = [
        cell.source for path in NOTEBOOKS.glob("tutorials/*.ipynb") for cell in nbformat.read(path, 4).cells
    ]
    imported = set(re.findall(r"(?m)^(?:import|from) (\w+)", "\n".join(code))) - sys.stdlib_module_names
    assert "anovalit" in imported and imported <= {
        "anovalit",
        "matplotlib",
        "numpy",
        "pandas",
        "scipy",
        "sklearn",
    }


def test_a_text_copy_does_not_bring_back_a_deleted_notebook(tmp_path, monkeypatch):
    monkeypatch.setattr("scripts.notebooks.NOTEBOOKS", tmp_path / "nbs")
    monkeypatch.setattr("scripts.notebooks.TEXTS", tmp_path)
    for name in "deleted", "edited":
        (tmp_path / f"{name}.py").write_text("# %%\na = 1\n")
    synchronise()
    shutil.rmtree(tmp_path / "nbs")
    (tmp_path / "edited.py").write_text("# %%\na = 2\n")
    synchronise()
    assert [path.name for path in notebooks()] == ["edited.ipynb"] and not (tmp_path / "deleted.py").exists()


def test_package_is_a_fresh_export():
    fresh, committed = fresh_export(), modules(PACKAGE)
    assert [name for name in fresh | committed if fresh.get(name) != committed.get(name)] == []


def test_readme_is_a_fresh_export():
    assert [path.name for path, contents in readme().items() if path.read_bytes() != contents] == []


def test_the_link_check_finds_each_kind_of_fault(tmp_path):
    links = "".join(f'<a href="{to}"></a>' for to in ("#top", "index.html#top", "gone.html", "#gone"))
    (tmp_path / "index.html").write_text(f'<p id="top">{links}<script src="//example.invalid/x.js"></script>')
    found = [line.split()[1] for line in broken_links(tmp_path)]
    assert found == ["gone.html", "#gone", "//example.invalid/x.js"]


def test_imports_follow_the_layers():
    wrong = []
    for path, source in modules(PACKAGE).items():
        part = path.parts[0].removesuffix(".py")
        if not part.startswith("_"):
            others = set(map(part_of, imported_modules(path, source))) - {part}
            wrong += [(str(path), other) for other in others if DEPTH[other] > DEPTH[part]]
    assert wrong == []
