"""A canvas that sets each formula once. Matplotlib starts again for each figure, and for each size of it."""

from functools import lru_cache
from typing import Any

from matplotlib import rcParams
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.font_manager import FontProperties

_parse = lru_cache(1024)(RendererAgg(1, 1, 72).mathtext_parser.parse)


class _SharedParser:
    def parse(self, s: str, dpi: float, prop: FontProperties, *, antialiased: bool | None = None) -> Any:
        smooth = rcParams["text.antialiased"] if antialiased is None else antialiased
        return _parse(s, dpi, prop.copy(), antialiased=bool(smooth))


class Canvas(FigureCanvasAgg):
    def get_renderer(self) -> RendererAgg:
        renderer: Any = super().get_renderer()
        renderer.mathtext_parser = _SharedParser()
        return renderer
