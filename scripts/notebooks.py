"""Keep the notebooks, their text copies in `.edit/` and the exported package in step.

python -m scripts.notebooks export            text copies <-> notebooks -> package
python -m scripts.notebooks run [PATH ...]    run notebooks and store their outputs
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jupytext
import nbformat
from jupytext.combine import combine_inputs_with_outputs
from nbclient import NotebookClient
from traitlets.config import Config

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS, TEXTS, PACKAGE = ROOT / "nbs", ROOT / ".edit", ROOT / "anovalit"
KERNEL = {"kernelspec": {"display_name": "python3", "language": "python", "name": "python3"}}


def notebooks() -> list[Path]:
    return sorted(p for p in NOTEBOOKS.rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts)


def tool(name: str, *arguments: object, cwd: Path = ROOT) -> None:
    subprocess.run([Path(sys.executable).with_name(name), *map(str, arguments)], cwd=cwd, check=True)


def store(notebook: nbformat.NotebookNode, path: Path) -> None:
    """Write a notebook without what changes from run to run."""
    notebook.metadata = nbformat.from_dict(KERNEL)
    for cell in notebook.cells:
        cell.metadata = {}
        for item in (cell, *cell.get("outputs", ())):
            if "execution_count" in item:
                item.execution_count = None
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def newer(path: Path, other: Path) -> bool:
    return not other.exists() or path.stat().st_mtime_ns > other.stat().st_mtime_ns


def synchronise() -> None:
    """Of each notebook and its text copy, the newer one overwrites the other.

    A copy whose notebook has gone, as after a pull, goes too, unless it was edited since it was last in step.
    """
    record, edited = TEXTS / "in-step.json", []
    in_step = json.loads(record.read_text()) if record.exists() else {}
    for text in TEXTS.rglob("*.py"):
        path = NOTEBOOKS / text.relative_to(TEXTS).with_suffix(".ipynb")
        if not path.exists() and in_step.get(str(text)) == text.stat().st_mtime_ns:
            text.unlink()
        elif newer(text, path):
            notebook = jupytext.read(text, fmt="py:percent")
            if path.exists():
                notebook = combine_inputs_with_outputs(notebook, nbformat.read(path, 4))
            store(notebook, path)
            edited.append(path)
    if edited:
        tool("ruff", "check", "--quiet", "--select", "I", "--fix", *edited)
        tool("ruff", "format", "--quiet", *edited)
    for path in notebooks():
        text = TEXTS / path.relative_to(NOTEBOOKS).with_suffix(".py")
        if newer(path, text):
            notebook = nbformat.read(path, 4)
            notebook.metadata = {"jupytext": {"notebook_metadata_filter": "-all"}}
            text.parent.mkdir(parents=True, exist_ok=True)
            text.write_text(jupytext.writes(notebook, fmt="py:percent"), encoding="utf-8")
            os.utime(text, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns))
    record.write_text(json.dumps({str(text): text.stat().st_mtime_ns for text in TEXTS.rglob("*.py")}))


def modules(package: Path) -> dict[Path, bytes]:
    return {p.relative_to(package): p.read_bytes() for p in package.rglob("*.py")}


def fresh_export() -> dict[Path, bytes]:
    """The modules that nbdev writes into an empty folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(ROOT / "pyproject.toml", folder)
        shutil.copytree(NOTEBOOKS / "api", folder / "nbs" / "api")
        tool("nbdev-export", cwd=folder)
        return modules(folder / PACKAGE.name)


def export() -> None:
    """Delete orphaned modules and write only changed ones, which keeps Numba's cache of the others."""
    fresh, current = fresh_export(), modules(PACKAGE)
    for name in current.keys() - fresh.keys():
        (PACKAGE / name).unlink()
    for name, content in fresh.items():
        if current.get(name) != content:
            (PACKAGE / name).parent.mkdir(parents=True, exist_ok=True)
            (PACKAGE / name).write_bytes(content)


def execute(path: Path) -> nbformat.NotebookNode:
    """Run a notebook on this checkout's package, in an empty folder."""
    notebook = nbformat.read(path, 4)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as sockets:
        # Kernels that start together can be given the same port, but not the same file.
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/kernel"}})
        client = NotebookClient(
            notebook, config=config, timeout=600, coalesce_streams=True, store_widget_state=False
        )
        client.extra_arguments = ["--log-level=ERROR"]
        programs = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        client.execute(cwd=folder, env={**os.environ, "PYTHONPATH": str(ROOT), "PATH": programs})
    return notebook


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["export", "run"])
    parser.add_argument("paths", nargs="*", type=Path)
    arguments = parser.parse_args()
    synchronise()
    export()
    if arguments.action == "run":
        for path in arguments.paths or notebooks():
            store(execute(path), path)
            print("ran", path)
        synchronise()


if __name__ == "__main__":
    main()
