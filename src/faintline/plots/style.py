"""The look that all figures share. They are drawn without pyplot, so no display is needed."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.patches import Patch
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from faintline.core.arrays import Array
from faintline.core.files import replacing
from faintline.plots.canvas import Canvas

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
FORMATS = ("pdf", "png")

# Text that is longer, or mathematics larger in points, would make a figure too big to draw.
_MAX_CHARACTERS, _MAX_POINTS = 400, 1000
_MAX_CAVEATS = 12
_MAX_NAME_BYTES = 200
_DPI = 150
_SHADES = (0.18, 0.3)
_MARK = "SYNTHETIC DATA"


@contextmanager
def paper_style() -> Iterator[None]:
    """Serif text with inward ticks, for figures drawn and saved inside. No matplotlibrc counts."""
    settings = {
        "axes.formatter.limits": (-3, 4),
        "axes.formatter.use_mathtext": True,
        "axes.prop_cycle": cycler(color=COLOURS),
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "font.family": "STIXGeneral",
        "font.size": 11,
        "legend.frameon": False,
        "lines.linewidth": 1.3,
        "mathtext.fontset": "stix",
        "pdf.fonttype": 42,
        "text.usetex": False,
        "xtick.direction": "in",
        "xtick.top": True,
        "ytick.direction": "in",
        "ytick.right": True,
    }
    with matplotlib.style.context(["default", settings]):
        yield
        is_interactive = matplotlib.is_interactive()
    # Jupyter turns this on at pyplot's first figure. Were that undone, the user's own would no longer show.
    matplotlib.interactive(is_interactive)


def printable(text: str) -> str:
    """Users' text on one line, without the codes that would steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def file_name(text: str) -> str:
    """Users' text as one name in a folder, on any system."""
    name = re.sub(r'[/\\:*?"<>|]|^\.+$', "_", printable(text))
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def shortened(text: str) -> str:
    """Users' text, cut to what a figure has room for."""
    return printable(text if len(text) <= _MAX_CHARACTERS else text[:_MAX_CHARACTERS] + "...")


def literal(text: str) -> str:
    """Users' text, made safe from being read as mathematics."""
    return "\n".join(shortened(line).replace("$", r"\$") for line in text.split("\n"))


@lru_cache(1024)
def can_draw(text: str) -> bool:
    """Whether matplotlib can draw this text, with mathematics between its dollars, at a label's size."""
    if text != shortened(text):
        return False
    if "$" not in text:
        return True
    try:
        width, height, depth, *_ = MathTextParser("path").parse(text)
    except (ValueError, RecursionError, OverflowError):
        return False
    return bool(max(abs(width), abs(height), abs(depth)) < _MAX_POINTS)


def label_or_text(text: str) -> str:
    """A stored label, with its mathematics if that can be drawn."""
    return text if can_draw(text) else literal(text)


def shade(axes: Axes, x: Array, quantiles: Array, strength: float = 1.0) -> None:
    """The 95% and 68% bands of a posterior's five `quantiles`."""
    for low, high, alpha in ((0, 4, _SHADES[0]), (1, 3, _SHADES[1])):
        axes.fill_between(
            x, quantiles[low], quantiles[high], color=COLOURS[0], alpha=alpha * strength, linewidth=0
        )


def shade_key() -> tuple[Artist, ...]:
    """Their entry in a legend."""
    inner = Line2D([], [], color=COLOURS[0], alpha=_SHADES[1], linewidth=4, solid_capstyle="butt")
    return Patch(color=COLOURS[0], alpha=_SHADES[0], linewidth=0), inner


def label_plainly(axis: Axis, low: float, high: float) -> None:
    """Round labels, of which a short logarithmic axis would otherwise have one, or many long ones."""
    if high < 100 * low:
        locator = LogLocator(subs=(1, 2, 5)) if high > 6 * low else MaxNLocator(4, steps=[1, 2, 5, 10])
        axis.set(major_locator=locator, major_formatter="{x:g}", minor_formatter=NullFormatter())


class PlainFormatter(ScalarFormatter):
    """Only a common factor is set as mathematics, which takes fifty times as long as text."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos).removeprefix(r"$\mathdefault{").removesuffix("}$")


def blank(width: float, height: float) -> Figure:
    """A figure of this size in inches, whose text can be measured once and for all."""
    figure = Figure(figsize=(width, height), dpi=_DPI)
    Canvas(figure)
    return figure


def _with_plain_numbers(axis: Axis) -> Axis:
    if type(formatter := axis.get_major_formatter()) is ScalarFormatter:
        formatter.__class__ = PlainFormatter  # which keeps its settings
    return axis


def line_up_labels(group: Sequence[Axis]) -> None:
    """Fix the labels clear of the widest tick label. Matplotlib would measure all again for each one."""
    boxes = [
        text.get_window_extent().transformed(axis.axes.transAxes.inverted())
        for axis in group
        for text in _with_plain_numbers(axis).get_majorticklabels()
    ]
    for axis in group:
        across, up = 0.06 * _DPI / np.array(axis.axes.bbox.size)
        if isinstance(axis, XAxis):
            axis.set_label_coords(0.5, min((box.y0 for box in boxes), default=0) - up)
        else:
            axis.set_label_coords(min((box.x0 for box in boxes), default=0) - across, 0.5)


class PaperFigure(Figure):
    """A figure that keeps its look, and the notes around it, wherever it is shown or saved."""

    def draw(self, renderer: RendererBase) -> None:
        with paper_style():  # ticks and their labels are made only now
            super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        """As matplotlib's, but by default with all that lies outside the figure's edges."""
        with matplotlib.rc_context({"pdf.fonttype": 42, "savefig.bbox": "tight"}):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        """Jupyter shows no figure by itself until pyplot has been used."""
        stream = BytesIO()
        self.savefig(stream, format="png", dpi=100)
        return stream.getvalue()


@paper_style()
def finished(
    figure: Figure, *, synthetic: bool = False, caveats: Sequence[str] = (), top: float = 1.0
) -> Figure:
    """Lay `figure` out under any `caveats`, with a mark if its data are `synthetic`, and return it.

    The mark stands at the height `top`, as a share of the figure's.
    A plot function is decorated with `@paper_style()`, and ends with `return finished(figure, ...)`.
    """
    figure.__class__ = PaperFigure
    for axes in figure.axes:
        _with_plain_numbers(axes.xaxis)
        _with_plain_numbers(axes.yaxis)
    if synthetic and not any(text.get_text() == _MARK for text in figure.texts):
        figure.text(1, top, _MARK, ha="right", va="bottom", color=COLOURS[1], weight="bold")
    figure.set_dpi(_DPI)
    if type(figure.canvas) is not Canvas:
        Canvas(figure)  # which keeps one renderer, and with it the sizes of the labels
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    # With any engine left, even "none", saving would draw each format twice.
    figure.set_layout_engine("none")
    figure.set_layout_engine(None)
    if caveats:
        _write_above(figure, caveats)
    return figure


@paper_style()
def save(
    figure: Figure, stem: str | Path, *, synthetic: bool = False, caveats: Sequence[str] = ()
) -> list[Path]:
    """Write `figure` to `stem`.pdf and `stem`.png, and return their paths.

    A figure of your own gets the mark of `synthetic` data and any `caveats` above it. Ours have theirs.
    """
    box = finished(figure, synthetic=synthetic, caveats=caveats).get_tightbbox().padded(0.08)
    paths = [Path(f"{stem}.{extension}") for extension in FORMATS]
    for path, extension in zip(paths, FORMATS, strict=True):
        with replacing(path) as stream:
            options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if extension == "png" else {}
            figure.savefig(stream, format=extension, dpi=_DPI, bbox_inches=box, **options)
    return paths


def _write_above(figure: Figure, caveats: Sequence[str]) -> None:
    box = figure.get_tightbbox()  # inches
    shown = [shortened(caveat) for caveat in caveats[:_MAX_CAVEATS]]
    if len(caveats) > _MAX_CAVEATS:
        shown.append(f"and {len(caveats) - _MAX_CAVEATS} more")
    characters = max(40, int(15 * box.width))
    text = "\n".join(
        textwrap.fill(f"Warning: {line}", characters, subsequent_indent="    ") for line in shown
    )
    width, height = figure.get_size_inches()
    place = (box.x0 / width, (box.y1 + 0.08) / height)
    figure.text(*place, text, va="bottom", color="#B00020", size=10, weight="bold", parse_math=False)
