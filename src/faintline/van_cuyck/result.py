"""The result of the analysis, which shows the tables and draws the figures of Van Cuyck et al. 2023."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from astropy.table import Table
from rich.text import Text

from faintline.core.display import Shown, described
from faintline.core.errors import InputError, suggest
from faintline.plots.tables import SYNTHETIC
from faintline.van_cuyck.powers import COByMass, FieldPowers, WholeBand
from faintline.van_cuyck.tables import shown_tables, tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = ("continuum_power", "continuum_error", "co_by_mass", "masks", "masked_spectra", "masked_components")
"""The names of Figures 2, 3, 5, 6, 7 and 8 of Van Cuyck et al."""


@dataclass(frozen=True, eq=False)
class FieldAnalysis(FieldPowers, Shown):
    """What `Separation.analyse` finds in a mock field of this `geometry`. Powers are in Jy^2/sr.

    k: the bins' centres in 1/arcmin, without 2 pi; `averaged` says which the tables average.
    channels: for each, every component's power with no mask (`intrinsic`) and by radius (`masked`).
    survey: the galaxies that the masks cover, whose sigma_z / (1 + z) is `redshift_error`.
    band, co_by_mass: what the first three figures show, or None if no plots were asked for.
    """

    survey: Table
    redshift_error: float
    band: WholeBand | None
    co_by_mass: COByMass | None

    def tables(self) -> dict[str, Any]:
        """Tables 3 (masked shares of the area) and 4 (Jy^2/sr), as `analysis` in summary.json holds them."""
        return tables(self) | {"redshift_error": self.redshift_error}

    def spectra(self) -> Table:
        """Each component's power (Jy^2/sr) at each k (1/arcmin), under each mask. Radius 0 is no mask."""
        rows = []
        for nu, result in zip(self.frequencies_GHz, self.channels, strict=True):
            by_radius = {radius: masked.power for radius, masked in result.masked.items()}
            for radius, powers in ({0.0: result.intrinsic} | by_radius).items():
                for name, power in powers.items():
                    rows += [(nu, radius, name, k, value) for k, value in zip(self.k, power, strict=True)]
        names = ("nu_GHz", "radius_sigma", "component", "k", "power")
        return Table(rows=rows, names=names, meta={"SYNTHET": True})

    def plot(self, name: str = "masked_spectra") -> "Figure":
        """Van Cuyck et al.'s figure of this `name`, which is one of `FIGURES`."""
        from faintline.van_cuyck import figures

        if name not in FIGURES:
            raise InputError(f"there is no figure '{name}'; {suggest(name, FIGURES)}")
        match name:
            case "masks":
                return figures.plot_masks(self)
            case "masked_spectra":
                return figures.plot_masked_spectra(self)
            case "masked_components":
                return figures.plot_masked_components(self)
            case "continuum_power" if self.band:
                return figures.plot_band_power(self, self.band)
            case "continuum_error" if self.band:
                return figures.plot_continuum_error(self, self.band)
            case "co_by_mass" if self.co_by_mass:
                return figures.plot_co_by_mass(self, self.co_by_mass)
        raise InputError(f"the figure '{name}' needs an analysis that was made with plots=True")

    def __repr__(self) -> str:
        radii = list(self.channels[0].masked)
        return described(self, frequencies_GHz=self.frequencies_GHz, radii_sigma=radii, bins=self.k.size)

    def _shown(self) -> Iterator[Any]:
        yield Text(SYNTHETIC)
        yield from shown_tables(self.tables())
