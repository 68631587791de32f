"""The kinds of data that can be fitted. Each row is modelled from its labels, in whatever order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError, located, suggest
from faintline.core.ranges import require_ranges
from faintline.likelihoods.base import HaloModelLikelihood, Layout, title_of
from faintline.likelihoods.half_gaussians import HalfGaussianLikelihood
from faintline.records.measurements import Bandpowers, FieldMeasurement, MeanLevels, StarFormation, Tomography
from faintline.records.windows import Windows
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, Predictor, resolve
from faintline.theory.engine.terms import Setting, names_in
from faintline.theory.fields import Galaxies, Intensity, Template
from faintline.theory.observables.limber import AngularSpectra
from faintline.theory.observables.line_of_sight import LineOfSight
from faintline.theory.observables.means import LuminosityDensity, RedshiftIntegrals
from faintline.theory.observables.shot_noise import pairs_with_a_cut
from faintline.theory.settings import SkySettings, unit_of

# Msun/yr for each Lsun between 8 and 1000 micron (Kennicutt 1998), by initial mass function.
SFR_PER_LUMINOSITY = {"salpeter": 1.7e-10, "chabrier": 1e-10}


def _unit_sizes(sky: SkySettings, data: FieldMeasurement) -> Array:
    """The size of each row's unit, in Jy/sr for each intensity field in it."""
    names, index = np.unique(data.row_fields, return_inverse=True)
    return np.array([sky.unit_size(str(name), data.unit) for name in names])[index].prod(axis=1)


def _unit_label(sky: SkySettings, data: FieldMeasurement, names: Sequence[str]) -> str:
    """The unit of a field's level, or of a pair's spectrum, for an axis."""
    units = [unit_of(name, data.unit) for name in names if isinstance(sky[name], Intensity | Template)]
    if len(units) == 2:
        same = units[0] == units[1] and units[0].endswith("/sr")
        units = [units[0].replace("/", "$^2$/")] if same else [*units, "sr"]
    text = " ".join(units).replace("uK", "\N{MICRO SIGN}K").replace("_CMB", r"$_\mathrm{CMB}$")
    return f" [{text}]" if units else ""


_TRANSITIONS = (-1.0, 10.0)  # below -1, the two-halo term turns negative


@dataclass(frozen=True, eq=False, repr=False)
class BandpowerLikelihood(HaloModelLikelihood[Bandpowers]):
    """Angular spectra, `data`. `shot_noise` gives pairs of fields a constant, in the data's unit.

    The lines' own shot noise is in every pair that has no such constant. `line_shot_noise` can put it
    beside the constants too, or leave it out everywhere. The dust's is in every pair that has a flux cut.
    If such a pair has a constant too, `dust_shot_noise` must say whether the dust's is added to it.
    Limber's approximation is corrected if it fails for these data, with distortions in redshift space.
    `limber` can insist on it or on the correction, and `rsd = False` leaves the distortions out.
    `transition` scales the correction between one- and two-halo terms; it is a number or a parameter's name.
    `n_simulations` counts any mocks that gave the covariance.
    """

    shot_noise: Mapping[tuple[str, str], Setting] = field(default_factory=dict)
    rsd: bool | None = None
    transition: Setting = field(default=0.0, kw_only=True)
    # Checkpoints do not record these. They notice another choice by the likelihoods that it gives.
    limber: bool | None = field(default=None, kw_only=True, compare=False)
    line_shot_noise: bool | None = field(default=None, kw_only=True, compare=False)
    dust_shot_noise: bool | None = field(default=None, kw_only=True, compare=False)

    kind = "bandpowers"

    def __post_init__(self) -> None:
        super().__post_init__()
        LineOfSight(self.limber, self.rsd)
        if not isinstance(self.transition, str):
            require_ranges(self, transition=_TRANSITIONS)
        for key in ("line_shot_noise", "dust_shot_noise"):
            if getattr(self, key) not in (None, True, False):
                raise InputError(f"{key} can be true, false or left out")
        with located("shot_noise"):
            self.data.require_pairs(self.shot_noise)

    def named_parameters(self) -> tuple[str, ...]:
        return names_in(*self.shot_noise.values(), self.transition)

    def observable(self, emission: Emission) -> AngularSpectra:
        data, unit = self.data, _unit_sizes(emission.sky, self.data)
        pairs = data.row_fields.tolist()
        self._require_one_dust_shot_noise(emission)
        return AngularSpectra(
            emission,
            pairs,
            data.windows,
            self.shot_noise,
            unit,
            line_shot_noise=self.line_shot_noise,
            dust_shot_noise=self.dust_shot_noise in (None, True),
            transition=self.transition,
        )

    def _require_one_dust_shot_noise(self, emission: Emission) -> None:
        if self.dust_shot_noise is None and (both := pairs_with_a_cut(emission, self.shot_noise)):
            raise InputError(
                f"{' x '.join(both[0])}: a flux cut predicts its dust's shot noise, and it has a shot_noise "
                "constant too; set dust_shot_noise = true if the constants are for other sources, such as "
                "radio galaxies, or false if they hold the dust's"
            )
        if self.dust_shot_noise and not pairs_with_a_cut(emission, self.data.row_fields.tolist()):
            raise InputError("dust_shot_noise needs a spectrum of intensity fields with a flux_cut_mJy")

    def share_trials(self, emission: Emission) -> AngularSpectra | None:
        has_galaxies = any(
            isinstance(emission.sky[name], Galaxies) for name in np.unique(self.data.row_fields)
        )
        return self.observable(emission) if emission.lines and has_galaxies else None

    def predictor(self, emission: Emission, space: ParameterSpace, tolerance: float) -> Predictor:
        sight = LineOfSight(self.limber, self.rsd)
        data = self.data
        limber = self.observable(emission)
        if self.transition and not isinstance(self.transition, str) and not limber.has_one_halo_term:
            raise InputError(
                "transition: it acts only on spectra with a one-halo term, and these have none; "
                "leave it out, or give the galaxies a `hod` in place of a `bias`"
            )
        spectra = sight.spectra(limber, emission, data.row_fields, data.windows, space, data)
        if self.line_shot_noise is None:
            self._refuse_tied_constants(emission, space)
        return resolve(spectra, space, tolerance)

    def _refuse_tied_constants(self, emission: Emission, space: ParameterSpace) -> None:
        """A constant stands for the lines' shot noise too, which it cannot follow unless it is free to."""
        levels = list(self.shot_noise.values())
        tied = [
            pair
            for pair, level in self.shot_noise.items()
            if level and (level not in space.probes or levels.count(level) > 1)
        ]
        if tied and (
            pairs := AngularSpectra(emission, tied, Windows.at([100] * len(tied))).with_line_shot_noise
        ):
            raise InputError(
                f"{' x '.join(pairs[0])}: its shot_noise is fixed or shared, and cannot follow the lines' "
                "own; set line_shot_noise = true to add theirs to it, or false if it holds theirs already"
            )

    def conversion(self, sky: SkySettings) -> Array:
        return 1 / _unit_sizes(sky, self.data)

    def layout(self, sky: SkySettings) -> Layout:
        order = list(sky.fields)
        pairs = [sorted(pair, key=order.index) for pair in self.data.row_fields.tolist()]
        panels = [" \N{MULTIPLICATION SIGN} ".join(pair) for pair in pairs]
        # Bands run across the page and samples down it, in the order of the fields.
        banded = {
            panel: sorted(pair, key=lambda name: not isinstance(sky[name], Intensity | Template))
            for panel, pair in zip(panels, pairs, strict=True)
        }
        symbol = r"$D_\ell$" if self.data.is_d_ell else r"$C_\ell$"
        return Layout(
            panels,
            self.data.ell,
            r"$\ell$",
            {panel: symbol + _unit_label(sky, self.data, pair) for panel, pair in banded.items()},
            titles={panel: title_of(sky, pair) for panel, pair in banded.items()},
            cells={panel: (order.index(pair[1]), order.index(pair[0])) for panel, pair in banded.items()},
        )


ChannelLikelihood = BandpowerLikelihood  # narrow channels need no class of their own


@dataclass(frozen=True, eq=False, repr=False)
class TomographyLikelihood(HaloModelLikelihood[Tomography]):
    """`data` on bias times dI/dz, averaged uniformly in redshift over each bin, in their own unit.

    `n_simulations` counts any mocks that gave the covariance.
    """

    kind = "tomography"

    def observable(self, emission: Emission) -> RedshiftIntegrals:
        bins = np.column_stack([self.data.z_min, self.data.z_max])
        return RedshiftIntegrals(emission, self.data.field.tolist(), bins, biased=True)

    def conversion(self, sky: SkySettings) -> Array:
        return 1 / (_unit_sizes(sky, self.data) * (self.data.z_max - self.data.z_min))

    def layout(self, sky: SkySettings) -> Layout:
        panels = self.data.field.tolist()
        labels = {
            name: rf"$b\,\mathrm{{d}}{'I' if isinstance(sky[name], Intensity) else 'y'}/\mathrm{{d}}z$"
            + _unit_label(sky, self.data, [name])
            for name in panels
        }
        titles = {name: title_of(sky, [name]) for name in labels}
        cells = {name: (0, list(sky.fields).index(name)) for name in labels}
        return Layout(
            panels, (self.data.z_min + self.data.z_max) / 2, "$z$", labels, titles=titles, cells=cells
        )


@dataclass(frozen=True, eq=False, repr=False)
class MeanIntensityLikelihood(HaloModelLikelihood[MeanLevels]):
    """`data` on the integral of dI/dz over all the redshifts that the model holds, in their own unit.

    `n_simulations` counts any mocks that gave the covariance.
    """

    kind = "mean_intensity"

    def observable(self, emission: Emission) -> RedshiftIntegrals:
        return RedshiftIntegrals(emission, self.data.field.tolist(), biased=False)

    def conversion(self, sky: SkySettings) -> Array:
        return 1 / _unit_sizes(sky, self.data)

    def layout(self, sky: SkySettings) -> Layout:
        names = self.data.field.tolist()
        order = [name for name in sky.fields if name in names]
        units = {_unit_label(sky, self.data, [name]) for name in names}
        label = "mean level" + (units.pop() if len(units) == 1 else "")
        x = np.array([order.index(name) for name in names], dtype=float)
        return Layout(
            [""] * len(names), x, "", {"": label}, x_names=[title_of(sky, [name]) for name in order]
        )


@dataclass(frozen=True, eq=False, repr=False)
class StarFormationLikelihood(HalfGaussianLikelihood[StarFormation]):
    """`data` on log10 of the star-formation rate density in Msun/yr/Mpc^3, which follows that of L_IR.

    `imf` is the initial mass function that the data assume. Asymmetric errors are two half Gaussians:
    the upper error applies where the model lies above the measurement.
    `n_simulations` counts any mocks that gave the covariance.
    """

    imf: str = "salpeter"

    kind = "sfrd"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.imf not in SFR_PER_LUMINOSITY:
            raise InputError(f"unknown imf '{self.imf}'; {suggest(self.imf, SFR_PER_LUMINOSITY)}")

    def observable(self, emission: Emission) -> LuminosityDensity:
        return LuminosityDensity(emission, self.data.z)

    def conversion(self, sky: SkySettings) -> Array:
        return np.full(self.data.z.size, SFR_PER_LUMINOSITY[self.imf])

    def express(self, converted: Array) -> Array:
        return np.log10(converted)

    def layout(self, sky: SkySettings) -> Layout:
        label = r"$\log_{10}$ SFRD [$M_\odot\,\mathrm{yr^{-1}\,Mpc^{-3}}$]"
        return Layout([""] * self.data.z.size, self.data.z, "$z$", {"": label})
