"""The layers of the package, lowest first. A part imports only from its own layer and earlier ones."""

import ast
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    {"numerics"},
    {"terms"},
    {"bases"},
    {"transforms"},
    {"likelihoods"},
    {"solvers"},
    {"measures"},
    {"expansion"},
    {"inputs", "testing", "datasets"},
    {"inference"},
    {"selection", "remainder"},
    {"related", "monotone", "surrogate"},
    {"learning"},
    {"interpret", "series"},
    {"studies"},
    {"storage"},
    {"estimators"},
    {"plot"},
    {"views"},
    {"cli"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def part_of(module: str) -> str:
    return module.partition(".")[0]


def imported_modules(path: Path, source: bytes) -> Iterator[str]:
    """The dotted names within the package that a module imports. A name may be a module or a thing in one."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            base = ["anovalit", *path.parts[: len(path.parts) - node.level]] if node.level else []
            module = ".".join(base + ([node.module] if node.module else []))
            names = [module, *(f"{module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            continue
        yield from (name.removeprefix("anovalit.") for name in names if name.startswith("anovalit."))
