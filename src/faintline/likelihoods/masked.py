"""Masked [CII] power spectra, with a simulated prior on what the cleaning and the masks leave and take.

The data see a field's [CII] power times an uncertain transfer, plus uncertain residuals. The power that they
see is sampled with a flat prior; the field's own and the cosmic mean follow by dividing. Intervals on those then
cover as often as they should, however skewed the transfer and the scatter between fields are.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faintline.core.arrays import Array, Indices, Values
from faintline.core.cosmology import Cosmology
from faintline.core.errors import InputError, suggest
from faintline.core.lines import LINES_GHZ
from faintline.core.measurements import Bandpowers, Measurement
from faintline.core.quadrature import gauss_legendre
from faintline.core.residuals import ResidualPrior, SpectrumPrior
from faintline.inference.priors import Gaussian, Prior, Uniform
from faintline.likelihoods.base import Layout, Likelihood
from faintline.spectra.flat_bins import ELL_PER_K
from faintline.theory.resolution import ParameterSpace
from faintline.theory.sky import Emission, Sky

K_CLUSTERING = 0.2  # 1/arcmin, where the clustering power is reported
_UNIT = r"\,[\mathrm{Jy^2/sr}]"


@dataclass(frozen=True, eq=False)
class MaskedLineLikelihood(Likelihood[Bandpowers]):
    """`data` are from `faintline measure`, and `prior` from a calibration with the same settings.

    Without `residuals`, the interlopers and the continuum are taken to be gone, which biases the line.
    """

    prior: ResidualPrior
    residuals: bool = True

    kind = "masked_cii"

    def __post_init__(self) -> None:
        if "settings" not in self.data.metadata:
            raise InputError(
                "the data do not say how they were measured; use the file of `faintline measure`"
            )
        if not any(spectrum.is_auto for spectrum in self.rows):
            raise InputError("the data hold no auto-spectrum, and so no [CII]")
        autos = [spectrum.fields[0] for spectrum in self.rows if spectrum.is_auto]
        self.prior.check(json.loads(self.data.metadata["settings"]), autos)
        super().__post_init__()

    @cached_property
    def rows(self) -> dict[SpectrumPrior, Indices]:
        """The rows of each of the prior's spectra that the data hold."""
        pairs = np.array([" x ".join(sorted(pair)) for pair in self.data.row_fields.tolist()])
        known = {" x ".join(sorted(spectrum.fields)): spectrum for spectrum in self.prior.spectra}
        for pair in sorted(set(pairs.tolist()) - set(known)):
            raise InputError(
                f"the prior has no spectrum {pair}, so leave it out with `fields`; {suggest('', known)}"
            )
        return {spectrum: np.flatnonzero(pairs == pair) for pair, spectrum in known.items() if pair in pairs}

    @cached_property
    def bins(self) -> Indices:
        """Each row's bin."""
        return np.searchsorted(self.prior.settings["k_edges"], self.data.ell / ELL_PER_K) - 1

    @cached_property
    def noise(self) -> Measurement:
        scale = np.empty(self.bins.size)
        for spectrum, rows in self.rows.items():
            scale[rows] = spectrum.error_scale[self.bins[rows]]
        factor = scale**2 if self.data.covariance.ndim == 1 else np.outer(scale, scale)
        return replace(self.data, covariance=self.data.covariance * factor)

    @cached_property
    def quantities(self) -> list[tuple[SpectrumPrior, str]]:
        """The prior's quantities in use. The residuals go first, so that the others stay out of the fit."""
        names = ("interlopers", "continuum") * self.residuals + ("transfer", "field")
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
                for name, symbol in (("seen", "P"), ("seen_clustering", r"P^\mathrm{clustering}")):
                    label = rf"\tilde {symbol}_{{{spectrum.tag}}}"
                    priors[f"{name}_{spectrum.tag}"] = Uniform(-reach, reach, label=label)
        for spectrum, name in self.quantities:
            label = rf"u^\mathrm{{{name}}}_{{{spectrum.tag}}}"
            priors[f"u_{name}_{spectrum.tag}"] = Gaussian(0, 1, label=label)
        return priors

    def predictor(self, emission: Emission, space: ParameterSpace, tolerance: float) -> "MaskedModel":
        return MaskedModel(self, emission.sky.cosmology, space.fixed)

    def layout(self, sky: Sky) -> Layout:
        panels = np.empty(self.bins.size, dtype=object)
        for spectrum, rows in self.rows.items():
            frequencies = " \N{MULTIPLICATION SIGN} ".join(f"{nu:g}" for nu in dict.fromkeys(spectrum.nu_GHz))
            panels[rows] = f"{frequencies} GHz" + f", z = {_redshift(spectrum):.2f}" * spectrum.is_auto
        labels = dict.fromkeys(panels.tolist(), "$P(k)$ [Jy$^2$/sr]")
        return Layout(panels.tolist(), self.data.ell / ELL_PER_K, "$k$ [1/arcmin]", labels)


def _redshift(spectrum: SpectrumPrior) -> float:
    return LINES_GHZ["CII"] / spectrum.nu_GHz[0] - 1


class MaskedModel:
    """The likelihood's rows, and the powers that it reports, for a batch of points."""

    def __init__(self, likelihood: MaskedLineLikelihood, cosmology: Cosmology, fixed: Values) -> None:
        self._likelihood, self._fixed = likelihood, fixed
        self._mixing = likelihood.prior.mixing(likelihood.quantities)
        self._autos = [spectrum for spectrum in likelihood.rows if spectrum.is_auto]
        self._templates = {spectrum: self._line_templates(spectrum, cosmology) for spectrum in self._autos}
        symbols = {"P_CII": "P", "P_CII_mean": r"\bar P", "shot_CII": r"P^\mathrm{shot}"}
        symbols["clustering_CII"] = r"P^\mathrm{clustering}"
        if likelihood.residuals:
            symbols["residual"] = r"P^\mathrm{residual}"
        self.labels = {
            f"{name}_{s.tag}": f"{symbol}_{{{s.tag}}}{_UNIT}"
            for s in self._autos
            for name, symbol in symbols.items()
        }

    def __call__(self, free: Values) -> Array:
        return sum(self.by_component(free).values(), np.zeros(1))

    def by_component(self, free: Values) -> dict[str, Array]:
        likelihood, values = self._likelihood, {**self._fixed, **free}
        drawn, shape = (
            self._quantities(values),
            (likelihood.bins.size, max(map(len, free.values()), default=1)),
        )
        names = ["CII shot noise", "CII clustering"] + ["interlopers", "continuum"] * likelihood.residuals
        parts = {name: np.zeros(shape) for name in names}
        for spectrum, rows in likelihood.rows.items():
            bins = likelihood.bins[rows, None]
            if spectrum.is_auto:
                flat, clustered, mean = self._templates[spectrum]
                seen, clustering = values[f"seen_{spectrum.tag}"], values[f"seen_clustering_{spectrum.tag}"]
                parts["CII shot noise"][rows] = flat * (seen - mean * clustering)
                parts["CII clustering"][rows] = clustered * clustering
            if likelihood.residuals:
                parts["interlopers"][rows] = spectrum.interloper_shape[bins] * drawn[spectrum, "interlopers"]
                parts["continuum"][rows] = spectrum.continuum_offset[bins] + drawn[spectrum, "continuum"]
        return parts

    def derived(self, free: Values) -> Array:
        """The values of `labels`, shaped (label, point)."""
        values = {**self._fixed, **free}
        drawn, rows = self._quantities(values), []
        for spectrum in self._autos:
            transfer = drawn[spectrum, "transfer"]
            power, clustering = (
                values[f"{name}_{spectrum.tag}"] / transfer for name in ("seen", "seen_clustering")
            )
            rows += [
                power,
                power / drawn[spectrum, "field"],
                power - self._templates[spectrum][2] * clustering,
                clustering,
            ]
            if self._likelihood.residuals:
                rows.append(drawn[spectrum, "interlopers"] + drawn[spectrum, "continuum"])
        return np.array(np.broadcast_arrays(*rows))

    def _quantities(self, values: Values) -> Mapping[tuple[SpectrumPrior, str], Array]:
        quantities = self._likelihood.quantities
        unit = np.broadcast_arrays(*(values[f"u_{name}_{spectrum.tag}"] for spectrum, name in quantities))
        scores = self._likelihood.prior.widened(self._mixing @ unit)
        return {
            (s, name): s.distributions[name].value(score)
            for (s, name), score in zip(quantities, scores, strict=True)
        }

    def _line_templates(self, spectrum: SpectrumPrior, cosmology: Cosmology) -> tuple[Array, Array, float]:
        """Unit shot noise and unit clustering as the rows see them, and the latter's mean over the bins."""
        likelihood, z = self._likelihood, _redshift(spectrum)
        rows, per_k = likelihood.rows[spectrum], ELL_PER_K / cosmology.comoving_distance(z)

        def clustering(k: Array) -> Array:
            return cosmology.matter_power(per_k * np.maximum(k, 1e-6), z) / cosmology.matter_power(
                [per_k * K_CLUSTERING], z
            )

        k, step = (
            x.reshape(-1, 8) for x in gauss_legendre(np.array(likelihood.prior.settings["k_edges"]), 8)
        )
        mean = likelihood.prior.bin_weights @ np.average(clustering(k), weights=k * step, axis=1)
        windows, transfer = likelihood.data.windows[rows], spectrum.transfer_shape[likelihood.bins[rows]]
        flat, clustered = (
            transfer * (windows.weights @ x)
            for x in (np.ones(windows.ell.size), clustering(windows.ell / ELL_PER_K))
        )
        return flat[:, None], clustered[:, None], float(mean)
