"""Write the parts of the manual that come from the source: the config reference and the works to cite.

    python tools/make_manual.py

Each page keeps what stands above its marker.
"""

from config_reference import config_reference
from docstrings import DOCS

from faintline.config.references import REFERENCES

MARKER = "<!-- tools/make_manual.py writes the rest of this page from the source. -->\n"


def works_to_cite():
    works = {}
    for reference in REFERENCES:
        works.setdefault(reference.part, []).append(reference.works)
    rows = [f"| {part} | {'; or '.join(each)} |" for part, each in works.items()]
    return "\n".join(["| If you used | Cite |", "|---|---|", *rows, ""])


def pages():
    """Each page's path, and the text that it should have."""
    for name, write in (("config.md", config_reference), ("citing.md", works_to_cite)):
        head, _ = (DOCS / name).read_text(encoding="utf-8").split(MARKER)
        yield DOCS / name, f"{head}{MARKER}\n{write()}"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, encoding="utf-8")
