"""The pages' citations and links lead somewhere, and each folder of the source has an overview."""

import re

import nbformat
import yaml

from scripts.notebooks import NOTEBOOKS, ROOT, notebooks
from scripts.site import OVERVIEWS, SOURCE, page, source_pages


def prose(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    return re.sub(r"(?s)```.*?```|`[^`]*`", "", text)


def test_the_bibliography_holds_each_cited_source_once():
    cited = {key for path in notebooks() for key in re.findall(r"(?<!\w)@(\w+)", prose(path))}
    entries = re.findall(r"(?m)^@\w+\{(\w+),", (NOTEBOOKS / "refs.bib").read_text(encoding="utf-8"))
    assert cited and cited - set(entries) == set() and len(entries) == len(set(entries))


def test_links_between_notebooks_lead_to_a_notebook():
    links = [(path, to) for path in notebooks() for to in re.findall(r"\]\(([^)#:]+\.ipynb)", prose(path))]
    assert links and [(path, to) for path, to in links if not (path.parent / to).exists()] == []


def test_each_folder_of_the_source_opens_with_an_overview_that_lists_it():
    for first, *others in source_pages().values():
        if first.parent != SOURCE:
            listed = page(first).cells[-1].source
            assert first.stem in OVERVIEWS and all(f"]({path.name})" in listed for path in others), first


def test_the_citation_file_has_the_required_keys():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation.keys() >= {"cff-version", "message", "title", "authors"}
