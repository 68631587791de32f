"""The manual as a site: `sphinx-build -W docs build/manual`.

The pages are plain Markdown, so that a repository browser shows them. What only Sphinx needs is added here.
"""

import os
import re
import sys
from pathlib import Path

import faintline

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
from docstrings import KEY_LINE

# The notebooks run `faintline`, also from an environment that was not activated.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

project, release = "faintline", faintline.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc"]
html_theme, html_title, html_show_copyright = "furo", f"faintline {release}", False
html_static_path, html_css_files = ["_static"], ["manual.css"]
highlight_language, smartquotes = "none", False

myst_heading_anchors = 6
nb_execution_mode, nb_execution_in_temp, nb_execution_timeout = "force", True, 600
nb_execution_raise_on_error = nb_merge_streams = True

default_role = "literal"
autodoc_member_order, autodoc_typehints, autodoc_preserve_defaults = "bysource", "none", True
autodoc_default_options = {"inherited-members": "BaseException, tuple"}
toc_object_entries_show_parents = "hide"


def _toctree(pages, caption=""):
    options = ":hidden:\n" + (f":caption: {caption}\n" if caption else "")
    return f"\n```{{toctree}}\n{options}\n" + "\n".join(pages) + "\n```\n"


def add_navigation(app, name, source):
    """The sidebar is the lists of index.md and the table of api.md. A notebook gets a link to its file."""
    text = source[0]
    if name == "index":
        for caption, body in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", text, flags=re.MULTILINE):
            links = re.findall(r"^- \[(.*?)\]\((.*?)\.md\)", body, flags=re.MULTILINE)
            text += _toctree([f"{title} <{page}>" for title, page in links], caption)
    elif name == "api":
        text += _toctree(re.findall(r"\((api/\w+)\.rst\)", text))
    elif "{code-cell}" in text and text.startswith("---"):
        link = f"{{nb-download}}`Download this page as a notebook <{name}.ipynb>`"
        text = re.sub(r"^# .*\n", lambda title: f"{title[0]}\n{link}\n", text, count=1, flags=re.MULTILINE)
    # Markdown outside this folder is no page of the site.
    text = re.sub(r"\[([^]]+)\]\((\.\./[^)]+\.md)\)", r"[\1](path:\2)", text)
    source[0] = text.replace("```csv\n", "```text\n")


def list_arguments(app, what, name, thing, options, lines):
    """Each `name [unit]: meaning` becomes an item of a list."""

    def item(found):
        names, unit, meaning = found.groups()
        return f"- **{names}**{f' [{unit}]' if unit else ''}: {' '.join(meaning.split())}"

    lines[1:] = KEY_LINE.sub(item, "\n".join(lines[1:])).split("\n")
    # Outside code, a bar or an underscore that ends a word would be markup.
    lines[:] = [re.sub(r"(`[^`]*`)|(\||_\b)", lambda m: m[1] or f"\\{m[2]}", line) for line in lines]


_described = set()


def skip_repeats(app, what, name, thing, skip, options):
    """A name that several modules have is described once, and in `faintline` itself if it is there."""
    if skip or what != "module":
        return None
    if name in faintline.__all__ and thing is getattr(faintline, name):
        return app.env.docname != "api/faintline"
    is_repeat = (name, id(thing)) in _described
    _described.add((name, id(thing)))
    return is_repeat


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-docstring", list_arguments)
    app.connect("autodoc-skip-member", skip_repeats)
