"""Masked spectra whose line takes its power from the sky's line model."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.likelihoods.masked_bins import groups_of
from faintline.likelihoods.masked_model import MaskedSpectrum
from faintline.records.empirical import THEORY, EmpiricalPrior
from faintline.records.measurements import Bandpowers
from faintline.records.quantities import Quantity
from faintline.records.residuals import ResidualPrior, SpectrumPrior
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, resolve
from faintline.theory.line_moments import LineMoments, Moment, transition_named
from faintline.theory.observables.channels import channel_band, channel_spectra


def rows_for_line_model(
    data: Bandpowers, prior: EmpiricalPrior | ResidualPrior, positive: bool
) -> Bandpowers:
    """The auto-spectra of `data`, after refusing what a fit with a line model cannot do."""
    remedy = "or set line_model = false to give each spectrum a power of its own"
    if isinstance(prior, ResidualPrior):
        raise InputError(f"a line model needs a prior of format 2; run `faintline calibrate` again, {remedy}")
    if positive:
        raise InputError(f"positive has no meaning with a line model; leave it out, {remedy}")
    autos = data.select(data.field1 == data.field2)
    if np.unique(autos.field1, return_counts=True)[1].min() < 2:
        raise InputError(f"a line model needs two or more bins of each spectrum; widen ell_range, {remedy}")
    return autos


class ModelledSpectra:
    """The rows of `data` in the median field, and as a `Deriver` each spectrum's intensity and mean power.

    The `prior` is that of the channels, before any are joined into `spectra`.
    """

    def __init__(
        self,
        prior: EmpiricalPrior,
        data: Bandpowers,
        spectra: Sequence[MaskedSpectrum],
        emission: Emission,
        space: ParameterSpace,
        tolerance: float,
    ) -> None:
        recipe, groups, size = prior.recipe, groups_of(data), data.value.size
        self.marginalised = len(spectra)  # their slopes
        self._line = recipe.line
        bands, rows, shares = [], [], []
        self._gain, self._residual = np.zeros((2, size, 1))
        self._mean = np.zeros((len(spectra), size))
        for mean, spectrum in zip(self._mean, spectra, strict=True):
            members = groups.get(spectrum.prior.tag, spectrum.prior.fields[:1])
            for channel, share in zip(prior.spectra, prior.shares(members), strict=False):
                if share:
                    band = channel_band(channel.nu_GHz[0], recipe.channel_GHz, recipe.response)
                    bands += [band] * spectrum.rows.size
                    rows += spectrum.rows.tolist()
                    shares += [share] * spectrum.rows.size
            luck = spectrum.prior.distributions["field"].value(np.zeros(1))
            self._gain[spectrum.rows] = luck * spectrum.transfer
            self._residual[spectrum.rows] = spectrum.residuals({}).get("residual", 0.0)
            mean[spectrum.rows] = spectrum.as_line[0] * spectrum.transfer[:, 0]
        self._has_residual = bool(self._residual.any())
        self._joining = csr_array((shares, (rows, np.arange(len(rows)))), (size, len(rows)))
        in_channels = channel_spectra(emission, recipe.line, bands, data.windows[rows], space, rsd=True)
        self._channels = resolve(in_channels, space, tolerance)
        z = np.array([recipe.redshift(spectrum.prior.nu_GHz[0]) for spectrum in spectra])
        intensities = LineMoments([Moment((transition_named(emission, recipe.line),))], z)
        self._intensities = resolve(intensities, space, tolerance)
        pairs = [
            _quantities(recipe.line, each.prior, at) for each, at in zip(spectra, z.tolist(), strict=True)
        ]
        self.quantities = [quantity for kind in zip(*pairs, strict=True) for quantity in kind]
        if THEORY not in prior.tables:
            emission.caveats.append(
                f"the prior has no theory of its mock skies' {recipe.line}, so the fields' scatter is taken "
                "about their own mean, which is noisy and holds their lensing; run `faintline calibrate` "
                "again" + ("" if recipe.line == "CII" else f", with a [lines.{recipe.line}] table")
            )

    def __call__(self, free: Values) -> Array:
        return self._gain * (self._joining @ self._channels(free)) + self._residual

    def by_component(self, free: Values) -> Mapping[str, Array]:
        parts = {
            name: self._gain * (self._joining @ part)
            for name, part in self._channels.by_component(free).items()
        }
        residual = self._residual + 0 * next(iter(parts.values()))
        return parts | {"residual": residual} if self._has_residual else parts

    def derived(self, free: Values) -> Array:
        """The values of `quantities`, shaped (quantity, point)."""
        powers = self._mean @ (self._joining @ self._channels(free))
        return np.vstack(np.broadcast_arrays(self._intensities(free), powers))


def _quantities(line: str, spectrum: SpectrumPrior, z: float) -> tuple[Quantity, Quantity]:
    note = f"I_{line}_* (Jy/sr) and P_{line}_mean_* (Jy^2/sr) are the line model's cosmic means in each spectrum."
    intensity = rf"I_{{{spectrum.subscript}}}\,[\mathrm{{Jy/sr}}]"
    power = rf"\bar P_{{{spectrum.subscript}}}\,[\mathrm{{Jy^2/sr}}]"
    return (
        Quantity(f"I_{line}_{spectrum.tag}", intensity, "Jy/sr", line, z, headline=True, note=note),
        Quantity(f"P_{line}_mean_{spectrum.tag}", power, "Jy^2/sr", line, z, note=note),
    )
