"""Masked spectra whose line takes its power from the sky's line model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.likelihoods.masked_bins import groups_of
from faintline.likelihoods.masked_model import MaskedSpectrum, power_unit
from faintline.physics.bands import Band
from faintline.records.empirical import THEORY, EmpiricalPrior
from faintline.records.quantities import Quantity
from faintline.records.residuals import ResidualPrior, SpectrumPrior
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, resolve
from faintline.theory.line_moments import LineMoments, Moment, transition_named
from faintline.theory.observables.channels import box_spectra, channel_band, channel_spectra


def rows_for_line_model(data: Any, prior: EmpiricalPrior | ResidualPrior, positive: bool) -> Any:
    """The auto-spectra of `data`, after refusing what a fit with a line model cannot do."""
    remedy = "or set line_model = false to give each spectrum a power of its own"
    if isinstance(prior, ResidualPrior):
        raise InputError(f"a line model needs a prior of format 2; run `faintline calibrate` again, {remedy}")
    if THEORY not in prior.tables:
        line = prior.recipe.line
        raise InputError(
            f"a line model needs the theory of the prior's own {line}, which this prior lacks; run "
            f"`faintline calibrate` again with a [lines.{line}] table, {remedy}"
        )
    if positive:
        raise InputError(f"positive has no meaning with a line model; leave it out, {remedy}")
    autos = data.select(data.field1 == data.field2)
    if np.unique(autos.field1, return_counts=True)[1].min() < 2:
        raise InputError(f"a line model needs two or more bins of each spectrum; widen ell_range, {remedy}")
    return autos


class ChannelRows:
    """How the rows of `data` follow, in the median field, from the line's power in the channels.

    That is needed in each of `bands` through the same row of `windows`. The `prior` is that of the channels,
    before any are joined into `spectra`. In 3D there are no bands, and each row has its own window.
    """

    def __init__(self, prior: EmpiricalPrior, data: Any, spectra: Sequence[MaskedSpectrum]) -> None:
        recipe, groups, size = prior.recipe, groups_of(data), data.value.size
        self.prior, self.spectra = prior, [spectrum.prior for spectrum in spectra]
        self.bands: list[Band] = []
        self._gain, self.residual = np.zeros((2, size, 1))
        self._means = np.zeros((len(spectra), size))
        rows, shares = [], []
        for mean, spectrum in zip(self._means, spectra, strict=True):
            members = groups.get(spectrum.prior.tag, spectrum.prior.fields[:1])
            for channel, share in zip(prior.spectra, prior.shares(members), strict=False):
                if share:
                    band = channel_band(channel.nu_GHz[0], recipe.channel_GHz, recipe.response)
                    self.bands += [] if recipe.in_3d else [band] * spectrum.rows.size
                    rows += spectrum.rows.tolist()
                    shares += [share] * spectrum.rows.size
            luck = spectrum.prior.distributions["field"].value(np.zeros(1))
            self._gain[spectrum.rows] = luck * spectrum.transfer
            self.residual[spectrum.rows] = spectrum.residuals({}).get("residual", 0.0)
            mean[spectrum.rows] = spectrum.as_line[0] * spectrum.transfer[:, 0]
            if recipe.in_3d:
                mean[spectrum.rows] = prior.bin_weights[recipe.bins_of(data)[spectrum.rows]]
        self._joining = csr_array((shares, (rows, np.arange(len(rows)))), (size, len(rows)))
        self.windows = data.windows[rows]
        self.fiducial = data.fiducial if recipe.in_3d else None

    def line(self, powers: Array) -> Array:
        """What the line adds to the rows, from its cosmic mean `powers`, shaped (band, point)."""
        return self._gain * (self._joining @ powers)

    def means(self, powers: Array) -> Array:
        """Each spectrum's mean of those `powers` over the modes."""
        return self._means @ (self._joining @ powers)


class ModelledSpectra:
    """The `rows` for a batch of points, and as a `Deriver` each spectrum's mean intensity and power."""

    def __init__(
        self, rows: ChannelRows, emission: Emission, space: ParameterSpace, tolerance: float
    ) -> None:
        recipe, line = rows.prior.recipe, rows.prior.recipe.line
        self._rows = rows
        self.marginalised = len(rows.spectra)  # their slopes
        if recipe.in_3d:
            seen = box_spectra(emission, line, rows.windows, rows.fiducial, space, rsd=True)
        else:
            seen = channel_spectra(emission, line, rows.bands, rows.windows, space, rsd=True)
        self._powers = resolve(seen, space, tolerance)
        z = [recipe.redshift(spectrum.nu_GHz[0]) for spectrum in rows.spectra]
        intensities = LineMoments([Moment((transition_named(emission, line),))], np.array(z))
        self._intensities = resolve(intensities, space, tolerance)
        pairs = [_quantities(line, *each) for each in zip(rows.spectra, z, strict=True)]
        self.quantities = [quantity for kind in zip(*pairs, strict=True) for quantity in kind]

    def __call__(self, free: Values) -> Array:
        return self._rows.line(self._powers(free)) + self._rows.residual

    def by_component(self, free: Values) -> Mapping[str, Array]:
        parts = {name: self._rows.line(part) for name, part in self._powers.by_component(free).items()}
        residual = self._rows.residual + np.zeros_like(next(iter(parts.values())))
        return parts | {"residual": residual} if residual.any() else parts

    def derived(self, free: Values) -> Array:
        """The values of `quantities`, shaped (quantity, point)."""
        return np.vstack(np.broadcast_arrays(self._intensities(free), self._rows.means(self._powers(free))))


def _quantities(line: str, spectrum: SpectrumPrior, z: float) -> tuple[Quantity, Quantity]:
    unit, in_latex = power_unit(spectrum)
    note = f"I_{line}_* (Jy/sr) and P_{line}_mean_* ({unit}) are the line model's cosmic means."
    intensity = rf"I_{{{spectrum.subscript}}}\,[\mathrm{{Jy/sr}}]"
    power = rf"\bar P_{{{spectrum.subscript}}}\,[{in_latex}]"
    return (
        Quantity(f"I_{line}_{spectrum.tag}", intensity, "Jy/sr", line, z, headline=True, note=note),
        Quantity(f"P_{line}_mean_{spectrum.tag}", power, unit, line, z, note=note),
    )
