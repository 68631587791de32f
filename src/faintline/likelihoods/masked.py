"""A line's masked power spectra, with a simulated prior on what the cleaning and the masks leave and take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from faintline.core.arrays import Array, Indices, Values
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.inference.priors import Gaussian, Prior, Uniform
from faintline.likelihoods.base import Layout, Likelihood
from faintline.likelihoods.masked_bins import MOST_APART, groups_of, joined, redshift_groups, rows_of
from faintline.likelihoods.masked_boxes import box_errors, monopoles, require_same_kind
from faintline.likelihoods.masked_errors import noise_power
from faintline.likelihoods.masked_laws import calibrated_errors, laws_for
from faintline.likelihoods.masked_lines import ChannelRows, ModelledSpectra, rows_for_line_model
from faintline.likelihoods.masked_marginal import MarginalResiduals
from faintline.likelihoods.masked_model import MaskedModel, MaskedSpectrum, amplitude_name
from faintline.likelihoods.masked_scatter import FieldScatter
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_models import LineModel
from faintline.physics.lines import CO_RUNGS
from faintline.records.empirical import EmpiricalPrior
from faintline.records.recipes import Stack, StoredRecipe
from faintline.records.residuals import QUANTITIES, ResidualPrior, Spectrum, SpectrumPrior
from faintline.spectra.flat_bins import ELL_PER_K
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, Predictor
from faintline.theory.settings import SkySettings
from faintline.theory.sky import Sky

_RESIDUALS = QUANTITIES[:2]


@dataclass(frozen=True, eq=False)
class MaskedLineLikelihood(Likelihood[Any]):
    """`data` are from `measure`, and `prior` is from `calibrate` with the same recipe.

    The data are angular `Bandpowers`, or `Multipoles`, of which the line's own monopoles are fitted.

    residuals: without them, the interlopers and the continuum are taken to be gone, which biases the line.
    z_edges: the bins of redshift whose channels are joined into one spectrum, with one amplitude. By default
        up to 16 channels are fitted apart, and more in up to four bins.
    positive: whether the line's amplitudes are kept above zero, as for an upper limit.
    line_model: whether the line's power is that of the sky's `LineModel`, times the prior's scatter between
        fields. By default it is, if the sky has one. Otherwise each spectrum has a power of its own.
    """

    prior: EmpiricalPrior | ResidualPrior
    residuals: bool = True
    z_edges: Sequence[float] | None = None
    positive: bool = False
    line_model: bool | None = None

    kind = "masked_cii"

    __repr__ = short_repr

    def __post_init__(self) -> None:
        require_same_kind(self.data, self.prior.recipe)
        if self.prior.recipe.in_3d:
            assert isinstance(self.prior, EmpiricalPrior)
            if self.z_edges is not None:
                raise InputError(
                    "z_edges joins channels; in 3D, the measurement's band_GHz sets the redshifts"
                )
            object.__setattr__(self, "data", monopoles(self.data, self.prior))
        else:
            self._take_channels()
        if self.line_model:
            object.__setattr__(self, "data", rows_for_line_model(self.data, self.prior, self.positive))
        super().__post_init__()

    def _take_channels(self) -> None:
        channels = [channel for group in groups_of(self.data).values() for channel in group]
        if not channels:
            autos = [spectrum for spectrum in rows_of(self.data, self.prior.spectra) if spectrum.is_auto]
            if not autos:
                raise InputError(f"the data hold no auto-spectrum, and so no {self.prior.recipe.line}")
            channels = [spectrum.fields[0] for spectrum in autos]
            self._join(autos)
        self.prior.recipe.check(self._measured, channels)

    def in_sky(self, sky: SkySettings) -> Self:
        line = self.prior.recipe.line
        owners = (line, "CO") if line in CO_RUNGS else (line,)
        has_model = any(isinstance(sky.lines.get(owner), LineModel) for owner in owners)
        if self.line_model and not has_model:
            raise InputError(f"line_model = true needs a LineModel of {line}, as in a [lines.{line}] table")
        return replace(self, line_model=True) if has_model and self.line_model is None else self

    @cached_property
    def laws(self) -> ResidualPrior:
        """The prior's distributions for these data."""
        if isinstance(self.prior, ResidualPrior):
            return self.prior
        prior = self._as_joined(self.prior)
        stack = Stack(*self._measured.stack_Jy_sr) if self._measured.stack_Jy_sr else None
        return laws_for(
            prior, self.data, rows_of(self.data, prior.spectra), stack, modelled=bool(self.line_model)
        )

    @cached_property
    def rows(self) -> dict[SpectrumPrior, Indices]:
        """The rows of each of the prior's spectra that the data hold."""
        return rows_of(self.data, self.laws.spectra)

    @cached_property
    def noise(self) -> Any:
        if isinstance(self.prior, EmpiricalPrior):
            if self.prior.recipe.in_3d:
                return box_errors(self.prior, self.data, self.rows)
            powers = {spectrum.tag: self._noise_power(spectrum) for spectrum in self.rows if spectrum.is_auto}
            return calibrated_errors(self._as_joined(self.prior), self.data, self.rows, powers)
        scale = np.empty(self.data.value.size)
        for spectrum, rows in self.rows.items():
            scale[rows] = spectrum.error_scale[self.prior.recipe.bins_of(self.data)[rows]]
        factor = scale**2 if self.data.covariance.ndim == 1 else np.outer(scale, scale)
        return replace(self.data, covariance=self.data.covariance * factor)

    @cached_property
    def quantities(self) -> list[tuple[SpectrumPrior, str]]:
        """The prior's quantities in use. The residuals go first, so that the others stay out of the fit."""
        if self.line_model:
            return []
        names = QUANTITIES if self.residuals else QUANTITIES[len(_RESIDUALS) :]
        pairs = [
            (spectrum, name) for name in names for spectrum in self.rows if name in spectrum.distributions
        ]
        return [
            (spectrum, name)
            for spectrum, name in pairs
            if not (name in _RESIDUALS and spectrum in self._held)
        ]

    @cached_property
    def channel_rows(self) -> ChannelRows:
        """With a line model, how the rows follow from the line's power in the channels."""
        assert isinstance(self.prior, EmpiricalPrior)
        return ChannelRows(self.prior, self.data, self._own_spectra)

    def own_priors(self) -> dict[str, Prior]:
        priors: dict[str, Prior] = {}
        for spectrum in (spectrum for spectrum in self.rows if spectrum.is_auto and not self.line_model):
            reach, tag, subscript = self._reach(spectrum), spectrum.tag, spectrum.subscript
            if self._by_amplitude:
                name = amplitude_name(self.prior.recipe.line, spectrum)
                priors[name] = Uniform(0.0 if self.positive else -reach, reach, label=f"A_{{{subscript}}}")
            else:
                priors[f"total_{tag}"] = Uniform(-reach, reach, label=rf"\tilde P_{{{subscript}}}")
            label = rf"\tilde P^\mathrm{{clustering}}_{{{subscript}}}"
            priors[f"total_clustering_{tag}"] = Uniform(-reach, reach, label=label)
        for spectrum, name in self.quantities:
            label = rf"u^\mathrm{{{name}}}_{{{spectrum.subscript}}}"
            priors[f"u_{name}_{spectrum.tag}"] = Gaussian(0, 1, label=label)
        return priors

    def pulls(self, model: Array) -> Array:
        whitened = super().pulls(model)
        return self._integral.pulls(whitened) if self._integral else whitened

    def pulls_of(self, rows: Indices, model: Array) -> Array:
        return self.pulls(model)[rows] if self._integral else super().pulls_of(rows, model)

    def log_likelihood(self, chi2: Array) -> Array:
        return super().log_likelihood(chi2) + (self._integral.log_peak if self._integral else 0.0)

    def log_stretch(self, model: Array) -> Array | float:
        return self._scatter.log_stretch(super().pulls(model)) if self.line_model else 0.0

    def expected_errors(self, model: Array) -> None:
        if self.line_model:
            raise InputError("with a line model it is too skewed for a Fisher matrix; fit a mock of it")

    def draw(self, model: Array, rng: np.random.Generator) -> Array:
        noisy = super().draw(model, rng)
        if self.line_model:
            return noisy + self._scatter.draw(super().pulls(model[:, None]), rng)
        return noisy + self._held_shapes @ self._marginal.draw(rng) if self._held else noisy

    def predictor(self, emission: Emission, space: ParameterSpace, tolerance: float) -> Predictor:
        if self.prior.recipe.in_3d:
            emission.caveats += self.data.failed_checks
        if self.line_model:
            return ModelledSpectra(self.channel_rows, emission, space, tolerance)
        return self.model(emission.sky.cosmology, space.fixed)

    def model(self, cosmology: Cosmology, fixed: Values) -> MaskedModel:
        """The model of the spectra in this `cosmology`, with the parameters in `fixed` held."""
        return MaskedModel(self.laws, self._spectra(cosmology), self.quantities, fixed)

    def _spectra(self, cosmology: Cosmology) -> list[MaskedSpectrum]:
        return [
            MaskedSpectrum(
                self.laws,
                spectrum,
                self.noise,
                rows,
                cosmology,
                by_amplitude=self._by_amplitude,
                held=spectrum in self._held,
            )
            for spectrum, rows in self.rows.items()
        ]

    def layout(self, sky: Sky) -> Layout:
        panels, groups = np.empty(self.data.value.size, dtype=object), groups_of(self.data)
        for spectrum, rows in self.rows.items():
            frequencies = " \N{MULTIPLICATION SIGN} ".join(f"{nu:g}" for nu in dict.fromkeys(spectrum.nu_GHz))
            title = f"{len(groups[spectrum.tag])} joined" if spectrum.is_joined else f"{frequencies} GHz"
            title = "monopole" if spectrum.is_box else title
            redshift = self.prior.recipe.redshift(spectrum.nu_GHz[0])
            panels[rows] = f"{title}, z = {redshift:.2f}" if spectrum.is_auto else title
        if self.prior.recipe.in_3d:
            labels = dict.fromkeys(panels.tolist(), "$P_0$ [(Jy/sr)$^2$ Mpc$^3$]")
            return Layout(panels.tolist(), self.data.k, "$k$ [1/Mpc]", labels)
        labels = dict.fromkeys(panels.tolist(), "$P(k)$ [Jy$^2$/sr]")
        return Layout(panels.tolist(), self.data.ell / ELL_PER_K, "$k$ [1/arcmin]", labels)

    @cached_property
    def _measured(self) -> StoredRecipe:
        return StoredRecipe.from_metadata(self.data.metadata)

    @property
    def _by_amplitude(self) -> bool:
        return bool(self.positive or self.line_model or groups_of(self.data))

    @cached_property
    def _held(self) -> list[SpectrumPrior]:
        """The spectra whose residual is integrated out, and which the model holds at its median."""
        return [
            spectrum for spectrum in self.rows if spectrum.is_auto and self._by_amplitude and self.residuals
        ]

    @cached_property
    def _held_shapes(self) -> Array:
        """Each one's rows for a unit of residual, as far as it looks like shot noise."""
        shapes = np.zeros((self.data.value.size, len(self._held)))
        bins = self.prior.recipe.bins_of(self.data)
        flat = np.ones(bins.size) if self.prior.recipe.in_3d else self.data.windows.weights.sum(axis=1)
        for column, spectrum in zip(shapes.T, self._held, strict=True):
            rows, transfer = self.rows[spectrum], spectrum.transfer_shape
            column[rows] = flat[rows] * transfer[bins[rows]] / (self.prior.bin_weights @ transfer)
        return shapes

    @cached_property
    def _marginal(self) -> MarginalResiduals:
        laws = [spectrum.distributions["interlopers"] for spectrum in self._held]
        return MarginalResiduals(laws, self._whiten(self._held_shapes))

    @cached_property
    def _own_spectra(self) -> list[MaskedSpectrum]:
        """With a line model, a cosmology gives only the shape of the slope that is left free."""
        return self._spectra(Cosmology())

    @cached_property
    def _scatter(self) -> FieldScatter:
        return FieldScatter(self.laws, self._own_spectra, self.data.value, self._whiten)

    @property
    def _integral(self) -> FieldScatter | MarginalResiduals | None:
        """What is integrated out, if anything is."""
        return self._scatter if self.line_model else self._marginal if self._held else None

    def _as_joined(self, prior: EmpiricalPrior) -> EmpiricalPrior:
        return prior.joined(groups) if (groups := groups_of(self.data)) else prior

    def _join(self, autos: Sequence[Spectrum]) -> None:
        """Put the spectra of any bins of redshift in the place of the data."""
        if isinstance(self.prior, ResidualPrior):
            if self.z_edges is not None or self.positive:
                raise InputError(
                    "z_edges and positive need a prior of format 2; run `faintline calibrate` again"
                )
        elif self.z_edges is not None or len(autos) > MOST_APART:
            redshifts = {each.fields[0]: self.prior.recipe.redshift(each.nu_GHz[0]) for each in autos}
            groups = redshift_groups(redshifts, self.z_edges)
            object.__setattr__(self, "data", joined(self.data, self.prior, groups))

    def _noise_power(self, spectrum: SpectrumPrior) -> Array:
        """In each row of an auto-spectrum; for joined channels, that of a typical one."""
        k, recipe = self.data.ell[self.rows[spectrum]] / ELL_PER_K, self._measured
        channels = (
            recipe.channels[name] for name in groups_of(self.data).get(spectrum.tag, spectrum.fields[:1])
        )
        powers = [
            noise_power(k, own.noise_Jy_sr, recipe.pixel_arcsec, own.beam_fwhm_arcsec) for own in channels
        ]
        return np.median(powers, axis=0)

    def _reach(self, spectrum: SpectrumPrior) -> float:
        """A bound on the powers that is wide enough to be no constraint."""
        laws, rows = spectrum.distributions, self.rows[spectrum]
        residuals = [laws[name].value(np.array([-4.0, 4.0])) for name in _RESIDUALS if name in laws]
        reach = 3 * (np.abs(self.data.value[rows]) + 3 * self.noise.variance[rows] ** 0.5).max()
        reach += 3 * np.abs(residuals).sum()
        if isinstance(self.prior, EmpiricalPrior):
            reach /= self.prior.bin_weights @ spectrum.transfer_shape
        return float(f"{reach:.2g}")
