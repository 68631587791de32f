"""Masked [CII] power spectra, with a simulated prior on what the cleaning and the masks leave and take."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faintline.core.arrays import Indices, Values
from faintline.core.display import short_repr
from faintline.core.errors import InputError, suggest
from faintline.inference.priors import Gaussian, Prior, Uniform
from faintline.likelihoods.base import Layout, Likelihood
from faintline.likelihoods.masked_model import MaskedModel, MaskedSpectrum
from faintline.physics.cosmology import Cosmology
from faintline.records.measurements import Bandpowers
from faintline.records.recipes import StoredRecipe
from faintline.records.residuals import QUANTITIES, ResidualPrior, SpectrumPrior
from faintline.spectra.flat_bins import ELL_PER_K
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace
from faintline.theory.sky import Sky


@dataclass(frozen=True, eq=False)
class MaskedLineLikelihood(Likelihood[Bandpowers]):
    """`data` are bandpowers in Jy^2/sr from `measure`, and `prior` is from `calibrate` with the same recipe.

    Without `residuals`, the interlopers and the continuum are taken to be gone, which biases the line.
    """

    prior: ResidualPrior
    residuals: bool = True

    kind = "masked_cii"

    __repr__ = short_repr

    def __post_init__(self) -> None:
        measured = StoredRecipe.from_metadata(self.data.metadata)
        if not any(spectrum.is_auto for spectrum in self.rows):
            raise InputError("the data hold no auto-spectrum, and so no [CII]")
        autos = [spectrum.fields[0] for spectrum in self.rows if spectrum.is_auto]
        self.prior.recipe.check(measured, autos)
        super().__post_init__()

    @cached_property
    def rows(self) -> dict[SpectrumPrior, Indices]:
        """The rows of each of the prior's spectra that the data hold."""
        pairs = np.array([" x ".join(sorted(pair)) for pair in self.data.row_fields.tolist()])
        known = {" x ".join(sorted(spectrum.fields)): spectrum for spectrum in self.prior.spectra}
        if unknown := set(pairs.tolist()) - set(known):
            raise InputError(
                f"the prior has no spectrum {min(unknown)}, so leave it out with `fields`; "
                + suggest("", known)
            )
        return {spectrum: np.flatnonzero(pairs == pair) for pair, spectrum in known.items() if pair in pairs}

    @cached_property
    def noise(self) -> Bandpowers:
        scale = np.empty(self.data.value.size)
        for spectrum, rows in self.rows.items():
            scale[rows] = spectrum.error_scale[self.prior.bins(self.data.ell[rows] / ELL_PER_K)]
        factor = scale**2 if self.data.covariance.ndim == 1 else np.outer(scale, scale)
        return replace(self.data, covariance=self.data.covariance * factor)

    @cached_property
    def quantities(self) -> list[tuple[SpectrumPrior, str]]:
        """The prior's quantities in use. The residuals go first, so that the others stay out of the fit."""
        names = QUANTITIES if self.residuals else ("transfer", "field")
        return [
            (spectrum, name) for name in names for spectrum in self.rows if name in spectrum.distributions
        ]

    def own_priors(self) -> dict[str, Prior]:
        priors: dict[str, Prior] = {}
        for spectrum, rows in self.rows.items():
            if spectrum.is_auto:
                # Wide enough to be no constraint. As for other line amplitudes, it may be negative.
                residuals = [
                    spectrum.distributions[name].value(np.array([-4.0, 4.0]))
                    for name in ("interlopers", "continuum")
                ]
                reach = 3 * (np.abs(self.data.value[rows]) + 3 * self.noise.variance[rows] ** 0.5).max()
                reach = float(f"{reach + 3 * np.abs(residuals).sum():.2g}")
                for name, symbol in (("total", "P"), ("total_clustering", r"P^\mathrm{clustering}")):
                    label = rf"\tilde {symbol}_{{{spectrum.tag}}}"
                    priors[f"{name}_{spectrum.tag}"] = Uniform(-reach, reach, label=label)
        for spectrum, name in self.quantities:
            label = rf"u^\mathrm{{{name}}}_{{{spectrum.tag}}}"
            priors[f"u_{name}_{spectrum.tag}"] = Gaussian(0, 1, label=label)
        return priors

    def predictor(self, emission: Emission, space: ParameterSpace, tolerance: float) -> MaskedModel:
        return self.model(emission.sky.cosmology, space.fixed)

    def model(self, cosmology: Cosmology, fixed: Values) -> MaskedModel:
        """The model of the spectra in this `cosmology`, with the parameters in `fixed` held."""
        spectra = [
            MaskedSpectrum(self.prior, spectrum, self.noise, rows, cosmology)
            for spectrum, rows in self.rows.items()
        ]
        return MaskedModel(self.prior, spectra, self.quantities, fixed)

    def layout(self, sky: Sky) -> Layout:
        panels = np.empty(self.data.value.size, dtype=object)
        for spectrum, rows in self.rows.items():
            frequencies = " \N{MULTIPLICATION SIGN} ".join(f"{nu:g}" for nu in dict.fromkeys(spectrum.nu_GHz))
            redshift = f", z = {spectrum.redshift:.2f}" if spectrum.is_auto else ""
            panels[rows] = f"{frequencies} GHz{redshift}"
        labels = dict.fromkeys(panels.tolist(), "$P(k)$ [Jy$^2$/sr]")
        return Layout(panels.tolist(), self.data.ell / ELL_PER_K, "$k$ [1/arcmin]", labels)
