"""Make the documentation from the notebooks and their stored outputs.

python -m scripts.site docs             render the site into _docs/ with Quarto, and check its links
python -m scripts.site docs PATH ...    render only these notebooks, and check nothing
python -m scripts.site readme           write README.md and its figure from nbs/index.ipynb
"""

import argparse
import base64
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import yaml
from bs4 import BeautifulSoup

from scripts.layers import DEPTH, imported_modules, part_of
from scripts.notebooks import NOTEBOOKS, PACKAGE, ROOT, notebooks

STAGE, SITE, INDEX = ROOT / "_proc", ROOT / "_docs", NOTEBOOKS / "index.ipynb"
SOURCE, OVERVIEWS = NOTEBOOKS / "api", ("overview", "package")
SECTIONS = {
    "Tutorials": "tutorials",
    "How to": "how-to",
    "Explanations": "explanations",
    "Reference": "reference",
}
DIRECTIVE = re.compile(r"^# ?\| *(export|default_exp|hide|echo: false)\b.*\n?", re.MULTILINE)
TITLE = re.compile(r"# (?P<title>.+)\n*(?P<description>(?:>.*\n?)*)")
WIDGET = "application/vnd.jupyter.widget-view+json"


def titled(path: Path) -> tuple[dict[str, str], nbformat.NotebookNode]:
    """A notebook's title and description, and the notebook without them."""
    notebook = nbformat.read(path, 4)
    heading = TITLE.match(notebook.cells[0].source)
    if heading is None:
        sys.exit(f"{path} must start with a title, such as '# Terms'.")
    notebook.cells[0].source = notebook.cells[0].source[heading.end() :]
    description = " ".join(line.lstrip("> ") for line in heading["description"].splitlines())
    return {"title": heading["title"], "description": description}, notebook


def contents(overview: Path) -> str:
    """A table of the other notebooks in a folder of the source."""
    _, *paths = source_pages()[overview.parent.name]
    row = "| [{title}]({name}) | {description} |"
    rows = [row.format(name=path.name, **titled(path)[0]) for path in paths]
    return "\n".join(["## The notebooks", "", "| Notebook | Its job |", "|---|---|", *rows])


def page(path: Path) -> nbformat.NotebookNode:
    """A notebook as Quarto wants it. Unlike nbdev's own pages, it shows the code that it exports."""
    front, notebook = titled(path)
    if path.stem == "bibliography":
        front["nocite"] = "@*"
    if path.stem in OVERVIEWS and path.parent != SOURCE:
        notebook.cells.append(nbformat.v4.new_markdown_cell(contents(path)))
    cells = [nbformat.v4.new_raw_cell(f"---\n{yaml.safe_dump(front, allow_unicode=True)}---")]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            directives = DIRECTIVE.findall(cell.source)
            cell.source = DIRECTIVE.sub("", cell.source)
            if "hide" in directives or not cell.source.strip():
                continue
            texts = [output.get("data", {}).get("text/markdown") for output in cell.outputs]
            if "echo: false" in directives and texts and all(texts):  # so that their headings are the page's
                cells.append(nbformat.v4.new_markdown_cell("\n\n".join(texts)))
                continue
            cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", ())]
            for output in cell.outputs:
                # Quarto loads scripts from the network for HTML outputs, but not for HTML in Markdown.
                if html := output.get("data", {}).get("text/html"):
                    output.data = {"text/markdown": f"```{{=html}}\n{html}\n```"}
            cell.source = "#| classes: exported\n" * ("export" in directives) + cell.source
            cell.source = "#| echo: false\n" * ("echo: false" in directives) + cell.source
        cells.append(cell)
    notebook.cells = cells
    return notebook


@cache
def source_pages() -> dict[str, list[Path]]:
    """The source notebooks by part and layer, each after its overview and the ones that it imports."""
    paths = [path for path in notebooks() if path.is_relative_to(SOURCE)]
    pages = {".".join(path.relative_to(SOURCE).with_suffix("").parts): path for path in paths}

    def height(module: str, above: tuple[str, ...] = ()) -> int:
        if pages[module].stem in OVERVIEWS:
            return 0
        path = Path(*module.split(".")).with_suffix(".py")
        below = {m for m in imported_modules(path, (PACKAGE / path).read_bytes()) if m in pages}
        below = {m for m in below if part_of(m) == part_of(module) and m not in above}
        return 1 + max((height(other, (*above, module)) for other in below), default=0)

    parts: dict[str, list[Path]] = {}
    for module in sorted(pages, key=lambda m: (DEPTH.get(part_of(m), -1), part_of(m), height(m), m)):
        parts.setdefault(part_of(module), []).append(pages[module])
    return parts


def source_sidebar() -> Iterator[str | dict]:
    for part, pages in source_pages().items():
        paths = [str(path.relative_to(NOTEBOOKS)) for path in pages]
        yield {"section": f"`{part}`", "contents": paths} if paths[1:] else paths[0]


def sidebar() -> list[str | dict]:
    """Every page. Those of a section come in the order of their links on the front page, then by name."""
    front = INDEX.read_text(encoding="utf-8")
    sections = {}
    for title, folder in SECTIONS.items():
        paths = [str(path.relative_to(NOTEBOOKS)) for path in (NOTEBOOKS / folder).glob("*.ipynb")]
        sections[title] = sorted(paths, key=lambda path: (path not in front, front.rfind(path), path))
    sections["Reference"].append({"section": "Source notebooks", "contents": [*source_sidebar()]})
    return [
        {"text": "Overview", "href": INDEX.name},
        *({"section": title, "contents": contents} for title, contents in sections.items() if contents),
        *(path.name for path in sorted(NOTEBOOKS.glob("*.ipynb")) if path != INDEX),
    ]


def broken_links(site: Path) -> Iterator[str]:
    """Links to files or anchors that the site lacks, and anything that a page would load from the network."""

    @cache
    def parsed(path: Path) -> BeautifulSoup:
        return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")

    for path in sorted(site.rglob("*.html")):
        for tag in parsed(path).select("[href], [src]"):
            address = tag.get("href", tag.get("src"))
            link = urlsplit(address)
            if link.scheme or link.netloc:
                sound = tag.name == "a" or link.scheme == "data"
            else:
                base = site if link.path.startswith("/") else path.parent
                target = (base / unquote(link.path).lstrip("/")).resolve() if link.path else path
                sound = target.exists() and target.is_relative_to(site) and target.suffix != ".ipynb"
                if sound and link.fragment and target.suffix == ".html":
                    sound = parsed(target).find(id=unquote(link.fragment)) is not None
            if not sound:
                yield f"{path.relative_to(site)}: {address}"


def docs(only: list[Path]) -> None:
    if not shutil.which("quarto"):
        sys.exit("Quarto is not on PATH. `make docs` installs it, given micromamba.")
    for folder in STAGE, SITE:
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(NOTEBOOKS, STAGE, ignore=shutil.ignore_patterns(".*"))
    for path in notebooks():
        nbformat.write(page(path), STAGE / path.relative_to(NOTEBOOKS))
    (STAGE / "sidebar.yml").write_text(yaml.safe_dump({"website": {"sidebar": {"contents": sidebar()}}}))
    for arguments in [[path.resolve().relative_to(NOTEBOOKS)] for path in only] or [[]]:
        subprocess.run(["quarto", "render", *arguments], cwd=STAGE, check=True)
    shutil.move(STAGE / SITE.name, SITE)
    if not only and (broken := list(broken_links(SITE))):
        sys.exit("Broken links:\n" + "\n".join(broken))


def readme() -> dict[Path, bytes]:
    """The contents of README.md and of its figures."""
    files, blocks = {}, [f"<!-- `make readme` writes this file from {INDEX.relative_to(ROOT)}. -->"]
    for cell in nbformat.read(INDEX, 4).cells:
        if cell.cell_type == "markdown":
            blocks.append(re.sub(r"\]\((?=[\w/-]+\.ipynb)", f"]({NOTEBOOKS.name}/", cell.source))
            continue
        if not DIRECTIVE.search(cell.source):
            blocks.append(f"```python\n{cell.source}\n```")
        for output in cell.outputs:
            if image := output.get("data", {}).get("image/png"):
                path = NOTEBOOKS / f"readme-{len(files) + 1}.png"
                files[path] = base64.b64decode(image)
                blocks.append(f"![Output of the code above]({path.relative_to(ROOT)})")
            elif output.get("name") == "stdout":
                blocks.append(f"```\n{output.text.rstrip()}\n```")
    return files | {ROOT / "README.md": ("\n\n".join(blocks) + "\n").encode()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["docs", "readme"])
    parser.add_argument("paths", nargs="*", type=Path)
    arguments = parser.parse_args()
    if arguments.action == "docs":
        docs(arguments.paths)
    else:
        for path, contents in readme().items():
            path.write_bytes(contents)


if __name__ == "__main__":
    main()
