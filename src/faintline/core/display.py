"""How objects show themselves: a short repr for a record, and one table for a terminal and for Jupyter."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from html import escape
from io import StringIO
from itertools import islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

_MOST_ITEMS, _MOST_CHARACTERS = 6, 80
_TABLE_WIDTH = 160  # characters; a narrow terminal must not cut off digits
_CSS = {"bold": "font-weight: bold", "red": "color: #D32F2F", "yellow": "color: #B26A00"}


def short_repr(record: Any) -> str:
    """A dataclass on one line, without its defaults. Write `__repr__ = short_repr` in the class's body."""
    shown = {}
    for field in dataclasses.fields(record):
        if field.repr and not field.name.startswith("_") and not _is_default(record, field):
            shown[field.name] = getattr(record, field.name)
    return described(record, **shown)


def described(owner: object, /, **shown: Any) -> str:
    """`Owner(name=value, ...)` with each value cut short, for a repr that chooses what to show."""
    parts = ", ".join(f"{name}={_short(value)}" for name, value in shown.items())
    return f"{type(owner).__name__}({parts})"


def _is_default(record: Any, field: "dataclasses.Field[Any]") -> bool:
    value = getattr(record, field.name)
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    # Comparing their text works for arrays too, and for records that hold them.
    return value is default or (type(value) is type(default) and repr(value) == repr(default))


def _short(value: Any) -> str:
    """Arrays as their shapes, long mappings as their keys, and long records as their names."""
    if isinstance(value, float):
        return f"{value:.6g}"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"<array {tuple(value.shape)}>" if value.shape else _short(value.item())
    if isinstance(value, Mapping):
        items = [f"{_short(key)}: {_short(item)}" for key, item in islice(value.items(), _MOST_ITEMS)]
        whole = ", ".join(items)
        fits = len(value) <= _MOST_ITEMS and len(whole) <= _MOST_CHARACTERS
        return "{" + (whole if fits else _first(value)) + "}"
    if isinstance(value, list):
        return f"[{_first(value)}]"
    if type(value) is tuple:
        return f"({_first(value)},)" if len(value) == 1 else f"({_first(value)})"
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    text = repr(value)
    if len(text) <= _MOST_CHARACTERS and "\n" not in text and " at 0x" not in text:
        return text
    return f"{text[:_MOST_CHARACTERS]}...'" if isinstance(value, str) else f"{type(value).__name__}(...)"


def _first(items: Collection[Any]) -> str:
    text = ", ".join(_short(item) for item in islice(items, _MOST_ITEMS))
    return text if len(items) <= _MOST_ITEMS else f"{text}, ... {len(items)} in all"


def console(**options: Any) -> "Console":
    """A console that prints users' text as it is. The `options` are those of rich's Console."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, **options)


def wide_console(**options: Any) -> "Console":
    """A `console` for tables."""
    screen = console(**options)
    screen.width = max(screen.width, _TABLE_WIDTH)
    return screen


class Shown:
    """A result that shows the same tables and notes in a command, with `print` and in Jupyter."""

    def _shown(self) -> "Iterable[Table | Text]":
        """The tables and the lines of text, in order. Their styles may be bold, red and yellow."""
        raise NotImplementedError

    def __rich_console__(self, console: object, options: object) -> "Iterable[Table | Text]":
        return self._shown()

    def __str__(self) -> str:
        stream = StringIO()
        wide_console(file=stream, force_jupyter=False, color_system=None).print(self)
        return "\n".join(line.rstrip() for line in stream.getvalue().splitlines()).strip("\n")

    def _repr_html_(self) -> str:
        # The classes keep Jupyter from reading dollars in users' text as mathematics.
        parts = "\n".join(map(as_html, self._shown()))
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{parts}\n</div>'


def as_html(part: "Shown | Table | Text | str") -> str:
    """A result, a table or a line of text, with users' text escaped."""
    from rich.table import Table

    if isinstance(part, Shown):
        return part._repr_html_()
    if not isinstance(part, Table):
        return _element("p", part)
    sides = [f"text-align: {column.justify}" for column in part.columns]
    lines = ["<table>"]
    if part.title:
        lines.append(_element("caption", part.title))
    if part.show_header:
        headings = (
            _element("th", column.header, side) for column, side in zip(part.columns, sides, strict=True)
        )
        lines.append(f"<thead><tr>{''.join(headings)}</tr></thead>")
    for row, *cells in zip(part.rows, *(column.cells for column in part.columns), strict=True):
        entries = (_element("td", cell, side, *_css(row)) for cell, side in zip(cells, sides, strict=True))
        lines.append(f"<tr>{''.join(entries)}</tr>")
    lines.append("</table>")
    if part.caption:
        lines.append(_element("p", part.caption))
    return "\n".join(lines)


def _element(tag: str, text: object, *css: str) -> str:
    style = "; ".join([*css, *_css(text)])
    return f'<{tag} style="{style}">{escape(str(text))}</{tag}>'


def _css(styled: object) -> list[str]:
    return [_CSS[word] for word in str(getattr(styled, "style", "")).split() if word in _CSS]
