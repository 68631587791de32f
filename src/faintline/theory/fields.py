"""The maps that can be correlated. A field's `calibration` multiplies its model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.curves import as_curve
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.quadrature import gauss_legendre
from faintline.core.ranges import require_ranges
from faintline.physics.bands import Band
from faintline.physics.cosmology import Z_MAX
from faintline.theory.engine.terms import Setting, names_in
from faintline.theory.occupation import Occupation

UNMAGNIFIED = 0.4  # the slope of counts at which magnification adds as many galaxies as it dilutes
SAMPLE_DOMAINS = {"magnification_slope": (-10.0, 10.0), "z_shift": (-5.0, 5.0), "z_width": (0.1, 10.0)}


@dataclass(frozen=True, eq=False)
class RedshiftDistribution:
    """n(z), linear between the values `nz` at redshifts `z` and zero outside. Any normalisation will do."""

    z: Array
    nz: Array

    __repr__ = short_repr

    def __post_init__(self) -> None:
        z, nz = as_curve(self.z, self.nz, "n(z)")
        object.__setattr__(self, "z", z)
        object.__setattr__(self, "nz", nz)
        if not (0 <= z[0] < z[-1] <= Z_MAX and (np.diff(z) >= 0).all()):
            raise InputError(f"n(z) needs a range of redshifts, from low to high, between 0 and {Z_MAX:g}")
        # Clustering redshifts scatter a little below zero.
        if np.trapezoid(np.maximum(-nz, 0), z) > 0.1 * np.trapezoid(np.maximum(nz, 0), z):
            raise InputError(
                f"n(z) is no distribution: it falls to {nz.min():g} at z = {z[nz.argmin()]:g}, and its "
                "negative parts are over a tenth of its positive ones"
            )
        if not np.trapezoid(self.nz, self.z) > 0:
            raise InputError("n(z) holds no galaxies between its redshift limits")

    def __call__(self, z: Array) -> Array:
        """n(z), with unit integral."""
        return np.interp(z, self.z, self.nz, left=0, right=0) / self._total

    @cached_property
    def _total(self) -> float:
        return float(np.trapezoid(self.nz, self.z))

    @property
    def peak(self) -> float:
        """The highest value of n(z), with unit integral."""
        return float(self.nz.max() / self._total)

    @cached_property
    def mean(self) -> float:
        """The mean redshift."""
        z, step = gauss_legendre(self.z, 2)
        return float(step @ (z * self(z)))

    @property
    def below_zero(self) -> float:
        """Its first value if it starts at about z = 0, or else 0. `moved` keeps that below the table.

        A step there would move through the nearest clusters, and put a kink in their spectra.
        """
        return float(self(self.z[0] + 1e-12)) if self.z[0] <= 0.01 * self.mean else 0.0

    def moved(self, shift: float = 0.0, width: float = 1.0) -> Self:
        """It, `width` times as wide about its mean, and then further away by `shift` in redshift."""
        if (shift, width) == (0, 1):
            return self
        z = self.mean + shift + width * (self.z - self.mean)
        if not (z[-1] > 1e-6 and z[0] < Z_MAX):
            raise InputError(f"z_shift = {shift:g} leaves no galaxies between z = 0 and {Z_MAX:g}")
        low, high = 0.0 if self.below_zero else max(z[0], 0.0), min(z[-1], Z_MAX)
        nz = np.where((self.z == self.z[0]) & bool(self.below_zero), self.below_zero, self.nz / self._total)
        ends, inside = np.interp([low, high], z, nz), (z >= low) & (z <= high)
        return type(self)(np.r_[low, z[inside], high], np.r_[ends[0], nz[inside], ends[1]])

    @classmethod
    def from_table(cls, z: ArrayLike, nz: ArrayLike) -> Self:
        """From the values `nz` at redshifts `z`, in any order."""
        z, nz = as_curve(z, nz, "n(z)")
        order = np.argsort(z, kind="stable")
        z, nz = z[order], nz[order]
        # Trailing zeros can run past the redshifts that the theory reaches.
        filled = np.convolve(nz != 0, np.ones(3))[1:-1] > 0
        return cls(z[filled], nz[filled]) if filled.any() else cls(z, nz)

    @classmethod
    def histogram(cls, z_min: ArrayLike, z_max: ArrayLike, counts: ArrayLike) -> Self:
        """From the `counts` of galaxies in bins from `z_min` to `z_max`, which do not overlap."""
        bins = np.column_stack(
            [*as_curve(z_min, z_max, "the bins of n(z)"), as_curve(z_min, counts, "n(z)")[1]]
        )
        low, high, number = bins[np.argsort(bins[:, 0])].T
        if (high <= low).any() or (low[1:] < high[:-1] - 1e-9).any():
            raise InputError("the bins of n(z) must have z_min < z_max, and must not overlap")
        z = np.maximum.accumulate(np.column_stack([low, low, high, high]).ravel())
        return cls(z, np.outer(number / (high - low), [0, 1, 1, 0]).ravel())

    @classmethod
    def gaussian(cls, z_mean: float, z_sigma: float, z_min: float = 0.0, z_max: float = Z_MAX) -> Self:
        """A Gaussian of mean `z_mean` and standard deviation `z_sigma`, cut at `z_min` and `z_max`."""
        if not z_sigma > 0:
            raise InputError(f"z_sigma must be positive, not {z_sigma:g}")
        low, high = max(z_min, z_mean - 7 * z_sigma), min(z_max, z_mean + 7 * z_sigma)
        return cls._sampled(lambda z: np.exp(-(((z - z_mean) / z_sigma) ** 2) / 2), low, high)

    @classmethod
    def tophat(cls, z_min: float, z_max: float) -> Self:
        """Constant from `z_min` to `z_max`."""
        return cls(np.array([z_min, z_max], dtype=float), np.ones(2))

    @classmethod
    def smail(cls, a: float, b: float, z0: float, z_min: float = 0.0, z_max: float = Z_MAX) -> Self:
        """`z^a exp[-(z / z0)^b]`, cut sharply at `z_min` and `z_max`."""
        if not (a >= 0 and b > 0 and z0 > 0):
            raise InputError("a Smail distribution needs a >= 0, b > 0 and z0 > 0")
        tail = z0 * (25 + 3 * a / b) ** min(1 / b, 20)
        return cls._sampled(lambda z: z**a * np.exp(-((z / z0) ** b)), z_min, min(z_max, tail))

    @classmethod
    def _sampled(cls, function: Callable[[Array], Array], z_min: float, z_max: float) -> Self:
        z = np.linspace(z_min, z_max, 1000)
        return cls(z, function(np.abs(z)))


@dataclass(frozen=True)
class Intensity:
    """A map of specific intensity: what `band` reads of all the emitters, in Jy/sr.

    `calibration` multiplies its model. It is a number, or the name of a parameter. Galaxies whose dust is
    brighter than `flux_cut_mJy` in the band are masked. With a cut, the dust's shot noise is predicted.
    `label` is its name in figures.
    """

    band: Band
    calibration: Setting = 1.0
    flux_cut_mJy: float | None = None
    label: str | None = field(default=None, kw_only=True, compare=False)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if not isinstance(self.band, Band):
            raise InputError("an Intensity needs a Band, such as Band.planck(353) or Band.top_hat(250, 1)")
        if self.flux_cut_mJy is not None:
            require_ranges(self, flux_cut_mJy=(0.01, 1e5))


@dataclass(frozen=True)
class ComptonY:
    """A map of the Compton y parameter. `calibration`, a number or a parameter's name, multiplies it.

    `label` is its name in figures.
    """

    calibration: Setting = 1.0
    label: str | None = field(default=None, kw_only=True, compare=False)


@dataclass(frozen=True)
class Galaxies:
    """The overdensity of a tracer whose redshifts follow `nz`.

    It has the linear bias `bias` + `bias_slope` z, or the halo occupation `hod`. `calibration` multiplies
    its model. That and the bias's two terms are numbers, or the names of parameters.

    `density_per_deg2` counts the galaxies of all redshifts, and sets the shot noise of those with a bias.
    Their share of a line's light is the parameter `share_LINE_SAMPLE`. Slices that name one `sample` have
    one share; by default each field is its own sample. If `counted`, those with a `hod` have that shot noise
    and that share too, and the occupation gives only their clustering. `label` is its name in figures.

    Three more settings act in angular spectra. `magnification_slope` is dlog10 N(<m)/dm at the sample's
    limit, and 0.4 has no magnification. `nz` is `z_width` times as wide, and further away by `z_shift`.
    """

    nz: RedshiftDistribution
    bias: Setting | None = None
    bias_slope: Setting = 0.0
    calibration: Setting = 1.0
    hod: Occupation | None = None
    density_per_deg2: float | None = None
    sample: str | None = None
    counted: bool = field(default=False, kw_only=True)
    magnification_slope: Setting = field(default=UNMAGNIFIED, kw_only=True)
    z_shift: Setting = field(default=0.0, kw_only=True)
    z_width: Setting = field(default=1.0, kw_only=True)
    label: str | None = field(default=None, kw_only=True, compare=False)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if not isinstance(self.nz, RedshiftDistribution):
            raise InputError(
                "Galaxies need a RedshiftDistribution, such as RedshiftDistribution.from_table(z, nz)"
            )
        if self.density_per_deg2 is not None and not 0 < self.density_per_deg2 < np.inf:
            raise InputError(f"density_per_deg2 must be positive, not {self.density_per_deg2:g}")
        if self.counted and self.density_per_deg2 is None:
            raise InputError("galaxies that are `counted` need their density_per_deg2")
        if not isinstance(self.hod, Occupation | None):
            raise InputError("hod must be an Occupation")
        if (self.bias is None) == (self.hod is None) or (self.hod and self.bias_slope):
            raise InputError("give either a linear `bias` or a halo occupation, `hod`")
        require_ranges(
            self, **{key: ends for key, ends in SAMPLE_DOMAINS.items() if not names_in(getattr(self, key))}
        )

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters of its clustering."""
        own = self.hod.parameters if self.hod else names_in(self.bias or 0.0, self.bias_slope)
        return *own, *names_in(self.magnification_slope, self.z_shift, self.z_width)


@dataclass(frozen=True)
class CMBLensing:
    """A map of the CMB's lensing convergence. `calibration`, a number or a parameter, multiplies it.

    `label` is its name in figures.
    """

    calibration: Setting = 1.0
    label: str | None = field(default=None, kw_only=True, compare=False)


@dataclass(frozen=True)
class Template:
    """A Milky Way template, scaled to the intensity field `reference`.

    Its cross-power with a tracer is `alpha[tracer]`, or zero, times that of the reference's continuum.
    `calibration` multiplies it too. Each is a number, or the name of a parameter.
    `label` is its name in figures.
    """

    reference: str
    alpha: Mapping[str, Setting] = field(default_factory=dict)
    calibration: Setting = 1.0
    label: str | None = field(default=None, kw_only=True, compare=False)


@dataclass(frozen=True)
class LineCube:
    """A 3D map in the frame of one `line` at the redshift `z`, with the `interlopers` projected into it.

    A beam of FWHM `beam_arcmin` and top-hat channels `channel_GHz` wide damp its spectra. Leave them at 0 if
    they were divided out. `calibration`, a number or a parameter's name, multiplies its model.
    `label` is its name in figures.
    """

    line: str
    z: float
    interlopers: tuple[str, ...] = ()
    beam_arcmin: float = 0.0
    channel_GHz: float = 0.0
    calibration: Setting = 1.0
    label: str | None = field(default=None, kw_only=True, compare=False)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        require_ranges(self, z=(1e-3, Z_MAX), beam_arcmin=(0, 600), channel_GHz=(0, 1000))
        if isinstance(self.interlopers, str):
            raise InputError('interlopers is a list of lines, such as ["CO"]')
        object.__setattr__(self, "interlopers", tuple(self.interlopers))
        if self.line == "CO":
            raise InputError("a cube is in the frame of one line, such as CO10, and not of the whole ladder")
        if self.line in self.interlopers:
            raise InputError(f"{self.line} is the cube's own line, and cannot be its interloper too")


Field: TypeAlias = Intensity | ComptonY | Galaxies | CMBLensing | Template | LineCube
