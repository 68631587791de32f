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

    calibration: a factor on the field's model.
    flux_cut_mJy [mJy]: galaxies whose dust is brighter than this in the band are masked. With a cut, the
        dust's shot noise is predicted.
    label: the field's name in figures, as plain text.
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
    """A map of the Compton y parameter.

    calibration: a factor on the field's model.
    label: the field's name in figures, as plain text.
    """

    calibration: Setting = 1.0
    label: str | None = field(default=None, kw_only=True, compare=False)


@dataclass(frozen=True)
class Galaxies:
    """The overdensity of a tracer whose redshifts follow `nz`.

    It has a linear bias, or the halo occupation `hod`. The bias, `calibration` and the last three keys can be
    the names of parameters. Those three act only in angular spectra.

    bias, bias_slope: the linear bias is `bias` + `bias_slope` z.
    calibration: a factor on the field's model.
    density_per_deg2 [1/deg^2]: the number of galaxies at all redshifts together. It sets the shot noise of a
        sample that has a bias.
    sample: the catalogue that this field is a slice of. Slices of one catalogue give one share of a line's
        light, the parameter `share_LINE_SAMPLE`. By default each field is its own sample.
    counted: whether a sample with a `hod` takes its shot noise from `density_per_deg2`, and has a share of
        each line's light. The occupation then gives only its clustering.
    label: the field's name in figures, as plain text.
    magnification_slope: the slope dlog10 N(<m)/dm of the counts at the sample's limit. At 0.4 there is no
        magnification.
    z_shift, z_width: a shift of n(z) to higher redshift, and a factor on its width.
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
    """A map of the CMB's lensing convergence.

    calibration: a factor on the field's model.
    label: the field's name in figures, as plain text.
    """

    calibration: Setting = 1.0
    label: str | None = field(default=None, kw_only=True, compare=False)


@dataclass(frozen=True)
class Template:
    """A Milky Way template. Its `alpha` and `calibration` can be the names of parameters.

    reference: the intensity field that the template is scaled to.
    alpha: its cross-power with each tracer, over that of the reference's continuum, as in `{ qso = "alpha_hi"
        }`. It is zero for other tracers.
    calibration: a factor on the field's model.
    label: the field's name in figures, as plain text.
    """

    reference: str
    alpha: Mapping[str, Setting] = field(default_factory=dict)
    calibration: Setting = 1.0
    label: str | None = field(default=None, kw_only=True, compare=False)


@dataclass(frozen=True)
class LineCube:
    """A 3D map in the frame of one line. Its `calibration` can be the name of a parameter.

    line, z: the line in whose frame the cube is, and its redshift. The line needs a model or an `r_NAME`.
    interlopers: other lines in the same channels. "CO" is every rung that can be seen there.
    beam_arcmin [arcmin]: the FWHM of the beam. Leave it at 0 if it was divided out, as in most published
        spectra.
    channel_GHz [GHz]: the width of the top-hat channels, or 0 if their window was divided out.
    calibration: a factor on the field's model.
    label: the field's name in figures, as plain text.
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
