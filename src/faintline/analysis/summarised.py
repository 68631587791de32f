"""How any result of a run shows itself: the command's table, and its figures."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from faintline.core.display import Shown, described
from faintline.plots.latex import latex_table
from faintline.plots.summary_tables import run_summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.table import Table
    from rich.text import Text

    from faintline.plots.drawing import MarkedChain


class Summarised(Shown):
    """Something that has a run's `summary` and samples."""

    if TYPE_CHECKING:  # a field of one result, and a property of the other

        @property
        def summary(self) -> dict[str, Any]: ...

    def marked(self) -> "MarkedChain":
        raise NotImplementedError

    def plot(self, params: Sequence[str] = ()) -> "Figure":
        """A triangle plot of `params`: by default the first ten free parameters, and the lines."""
        return self.marked().plot(params)

    def plot_fit(self, likelihood: str | None = None, page: int = 1) -> "Figure":
        """The data of a `likelihood`, by default the first, against the fit: one `page` of it."""
        return self.marked().plot_fit(likelihood, page)

    def plot_curves(self, names: Sequence[str] = ()) -> "Figure":
        """The curves of these `names`, by default all, beside published results and line models."""
        return self.marked().plot_curves(names)

    def latex(self, params: Sequence[str] = ()) -> str:
        """A LaTeX table of `params`, by default those that the command prints. It needs no package."""
        return latex_table(self.summary, params)

    def plot_traces(self) -> "Figure":
        """A few walkers' paths in each free parameter."""
        return self.marked().plot_traces()

    def __repr__(self) -> str:
        summary = self.summary
        free = [name for name, entry in summary["parameters"].items() if not entry["derived"]]
        marks = {key: summary[key] for key in ("synthetic", "poor_fit") if summary[key]}
        if summary["warnings"]:
            marks["warnings"] = len(summary["warnings"])
        return described(
            self, free=free, **{key: summary[key] for key in ("converged", "chi2", "dof")}, **marks
        )

    def _shown(self) -> "Iterable[Table | Text]":
        return run_summary(self.summary)
