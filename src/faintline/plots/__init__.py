"""Figures and tables. Each plot function returns a finished matplotlib Figure, and saves nothing."""

from typing import TYPE_CHECKING

from faintline.core.lazy import lazy

if TYPE_CHECKING:
    from faintline.plots.drawing import MarkedChain, plot
    from faintline.plots.style import paper_style, save

__all__ = ["MarkedChain", "paper_style", "plot", "save"]

__getattr__, __dir__ = lazy(
    __name__, {"plots.drawing": ("MarkedChain", "plot"), "plots.style": ("paper_style", "save")}
)
