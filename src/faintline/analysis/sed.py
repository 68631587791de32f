"""The spectrum of the emission that each galaxy field traces, with no model of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from faintline.core.display import Shown, described
from faintline.core.errors import InputError, located
from faintline.inference.priors import JointPrior, Prior
from faintline.likelihoods import BandpowerLikelihood, Likelihood, LinearLikelihood
from faintline.likelihoods.sed import has_cross_powers, reconstruct_sed
from faintline.records.measurements import Bandpowers, Tomography
from faintline.theory import Intensity, Sky

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.table import Table
    from rich.text import Text


@dataclass(frozen=True, eq=False)
class Sed(Shown):
    """`data` are b dI/dz in Jy/sr for each map and redshift bin, with their covariance.

    `nu_GHz` is each map's frequency, and `assumed` holds the fields' parameters, such as biases.
    """

    data: Tomography
    nu_GHz: Mapping[str, float]
    assumed: Mapping[str, float]

    def __repr__(self) -> str:
        return described(
            self, rows=self.data.value.size, maps=list(self.nu_GHz), synthetic=self.data.synthetic
        )

    @property
    def note(self) -> str:
        """What the numbers are, and what they assume."""
        text = "b dI/dz in Jy/sr, from cross-powers with galaxies."
        held = ", ".join(f"{name} = {value:.6g}" for name, value in self.assumed.items())
        return f"{text} It assumes {held}." if held else text

    def plot(self) -> "Figure":
        """The spectra against rest frequency, with a curve for each redshift bin."""
        from faintline.plots.sed import rest_frame_sed

        return rest_frame_sed(self.data, self.nu_GHz)

    def _shown(self) -> "Iterator[Table | Text]":
        from rich.text import Text

        from faintline.plots.tables import SYNTHETIC, figures_table

        if self.data.synthetic:
            yield Text(SYNTHETIC, "bold yellow")
        rows = zip(self.data.labels, self.data.value, np.sqrt(self.data.variance), strict=True)
        cells = ([label, f"{value:.4g}", f"{error:.3g}"] for label, value, error in rows)
        yield figures_table(["map and bin", "b dI/dz", "error"], cells)
        yield Text(self.note)


def seds(
    sky: Sky, likelihoods: Mapping[str, Likelihood[Any]], parameters: Mapping[str, float | Prior]
) -> dict[str, Sed]:
    """A `Sed` for each of the `likelihoods` that crosses maps of `sky` with galaxies, by name.

    Of the `parameters`, only those that the fields name are needed. Free ones are at their start.
    """
    prior = JointPrior({name: entry for name, entry in parameters.items() if isinstance(entry, Prior)})
    values = {name: entry for name, entry in parameters.items() if not isinstance(entry, Prior)}
    values |= prior.start_values
    assumed = [*sky.named_parameters(), *(name for name in values if name.startswith("share_"))]
    nu_GHz = {name: entry.band.nu_GHz for name, entry in sky.fields.items() if isinstance(entry, Intensity)}
    found = {}
    for name, likelihood in likelihoods.items():
        if not isinstance(likelihood, BandpowerLikelihood | LinearLikelihood):
            continue
        data = likelihood.data
        lines = list(likelihood.lines) if isinstance(likelihood, LinearLikelihood) else None
        with located(f"likelihoods.{name}"):
            if isinstance(data, Bandpowers) and has_cross_powers(sky, data):
                spectra = reconstruct_sed(
                    sky, data, values, lines=lines, limber=likelihood.limber, rsd=likelihood.rsd
                )
                found[name] = Sed(spectra, nu_GHz, {held: values[held] for held in assumed})
    if not found:
        raise InputError("no likelihood holds cross-powers of intensity fields with galaxies")
    return found
