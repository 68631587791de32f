"""The package's docstrings as the manual shows them."""

import inspect
import re
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parents[1] / "docs"
KEY_LINE = re.compile(r"^(\w+(?:, \w+)*)(?: \[([^]]+)\])?: (.*(?:\n +\S.*)*)", flags=re.MULTILINE)
PAGE = re.compile(r"docs/(\w[\w-]*\.md)(#[\w-]+)?")
SYMBOLS = {
    r"\bMsun\b": "M☉",
    r"\bLsun\b": "L☉",
    r"\bLCDM\b": "ΛCDM",
    r"\bC_ell\b": "C_ℓ",
    r"\bB_ell\b": "B_ℓ",
    r"\bl\(l\+1\)": "ℓ(ℓ+1)",
    r"\bsigma_z\b": "σ_z",
    r" pi\b": "π",
    r" x ": " × ",
    r" s\^1/2": " √s",
    r"\^2\b": "²",
    r"\^3\b": "³",
    r"(?<=\bL)'": "′",
    r"[*|]": r"\\\g<0>",
}


class Line(NamedTuple):
    """What a docstring says of the keys or arguments `names`."""

    names: tuple[str, ...]
    unit: str
    meaning: str


def summary(thing):
    return inspect.cleandoc(thing.__doc__).partition("\n")[0]


def described(thing):
    found = KEY_LINE.findall(inspect.cleandoc(thing.__doc__ or ""))
    return [Line(tuple(names.split(", ")), unit, " ".join(text.split())) for names, unit, text in found]


def anchor_of(heading):
    """As GitHub and Sphinx both make it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def headings(page):
    """The headings of the Markdown file at `page`, by their anchors."""
    text = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)
    return {anchor_of(each): each for each in re.findall("^#+ (.*)", text, flags=re.MULTILINE)}


def as_markdown(text, *, sentence=False):
    """Quoted values become code, ASCII stand-ins become their symbols, and a page's path becomes a link."""
    parts = re.split(r'(`[^`]*`|"[^"]*")', text)
    for number, part in enumerate(parts):
        if number % 2:
            parts[number] = f"`{part}`" if part.startswith('"') else part
            continue
        for pattern, symbol in SYMBOLS.items():
            part = re.sub(pattern, symbol, part)
        parts[number] = PAGE.sub(_link, part)
    text = "".join(parts)
    is_word = re.match(r"(?!log10|sigma_)[a-z']+[ ,]", text)
    return text[0].upper() + text[1:] if sentence and is_word else text


def _link(found):
    titles = headings(DOCS / found[1])
    title = titles[found[2][1:]] if found[2] else next(iter(titles.values()))
    return f"[{title}]({found[1]}{found[2] or ''})"
