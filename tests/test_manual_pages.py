"""The manual's generated parts are current, and its pages and links hang together."""

import re
from importlib import import_module

import pytest
from fitting import ROOT

from faintline.config.schema import Section

DOCS = ROOT / "docs"


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return import_module


def test_the_generated_pages_are_current(tool):
    stale = [path.name for path, text in tool("make_manual").pages() if path.read_text("utf-8") != text]
    assert not stale, "run `python tools/make_manual.py`, and commit what it changes"


def test_a_key_with_no_description_is_refused(tool):
    class Dish(Section):
        """A dish.

        width_m [m]: its diameter.
        """

        width_m: float
        height_m: float

    with pytest.raises(LookupError, match=r"height_m.*Dish"):
        list(tool("config_reference").descriptions(Dish))


def test_the_reference_has_every_key_of_every_schema(tool):
    """Pydantic's own account of the schemas is independent of how the reference walks them."""
    reference = tool("config_reference")
    words = set(re.findall(r"\w+", " ".join(re.findall("`([^`]+)`", reference.config_reference()))))
    for _, config, _ in reference.CONFIGS:
        schema = config.model_json_schema()
        for table in (schema, *schema.get("$defs", {}).values()):
            assert set(table["properties"]) <= words


def test_links_lead_somewhere(tool):
    headings, broken = tool("docstrings").headings, []
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in headings(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


def test_the_index_lists_every_page():
    listed = re.findall(r"^- \[.*?\]\((.*?)\)", (DOCS / "index.md").read_text("utf-8"), flags=re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in DOCS.glob("*.md") if page.name != "index.md")
