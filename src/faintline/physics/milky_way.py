"""Dust that no galaxy traces, as a survey's forecast and a mock sphere both see it."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field

import numpy as np

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError, suggest
from faintline.physics.bands import Band
from faintline.physics.sed_modes import band_mode, greybody_mode


@dataclass(frozen=True)
class MilkyWay:
    """A greybody at z = 0, whose angular spectrum is a power law.

    power [Jy^2/sr]: C_ell at the reference frequency and multipole, which are 545 GHz and 200 by default.
    nu_GHz [GHz]: the reference frequency.
    ell: the reference multipole.
    slope: the power of the multipole that C_ell follows.
    T_d, T [K]: the dust's temperature.
    beta: its emissivity index.
    T_scatter [K]: how far the temperature varies over the sky, which keeps one band from tracing another
        exactly.
    coherence: the correlation r of maps an octave apart. For n octaves it is r^(n^2).
    templates: each template field's correlation with the dust in its reference, as in `{ hi = 0.9 }`.
    isotropic: otherwise a mock's dust is brighter towards the plane and in clouds, and `power` is its mean
        over the unmasked sky. A forecast takes only that mean.
    """

    power: float = 1e6
    nu_GHz: float = 545.0
    ell: float = 200.0
    slope: float = -2.4
    T_d: float = 19.0
    beta: float = 1.5
    coherence: float = 1.0
    templates: Mapping[str, float] = field(default_factory=dict)
    T_scatter: float = 1.0
    isotropic: bool = False
    _: KW_ONLY
    T: InitVar[float | None] = None

    __repr__ = short_repr

    def __post_init__(self, T: float | None) -> None:
        if T is not None:
            object.__setattr__(self, "T_d", T)
        if not (self.power >= 0 and min(self.nu_GHz, self.ell, self.T_d) > 0):
            raise InputError("power cannot be negative, and nu_GHz, ell and T_d must be positive")
        if not self.T_scatter >= 0:
            raise InputError(f"T_scatter cannot be negative, as {self.T_scatter:g} is")
        if not (0 < self.coherence <= 1 and all(abs(r) <= 1 for r in self.templates.values())):
            raise InputError("coherence must be above 0, and no correlation can pass 1")

    def spectrum(self, ell: Array, flat_below: float = 0.0) -> Array:
        """C_ell at `nu_GHz` in Jy^2/sr, at the multipoles `ell`. It levels off below `flat_below`."""
        return self.power * (np.hypot(ell, flat_below) / self.ell) ** self.slope

    def brightness(self, band: Band) -> Array:
        """The `band`'s share of the pattern of column density, and of that of temperature."""
        return np.array(self._readings(band)) / self._at_pivot

    def covariance(self, bands: Mapping[str, Band | None], templates: Collection[str]) -> Array:
        """Its power between fields, over that at `nu_GHz`.

        `bands` has each field's band, or None if it sees no dust. `templates` names those that are
        templates, which have their reference's band.
        """
        self.check_templates(templates)
        column, warmth, octave = np.zeros((3, len(bands)))
        for index, (name, band) in enumerate(bands.items()):
            if band and (name in self.templates or name not in templates):
                column[index], warmth[index] = self._readings(band)
                octave[index] = np.log2(band.nu_GHz)
        warmth[[name in templates for name in bands]] = 0
        traced = np.array([self.templates.get(name, 1.0) for name in bands])
        correlation = self._coherences(octave) * np.outer(traced, traced)
        np.fill_diagonal(correlation, 1)
        return (correlation * np.outer(column, column) + np.outer(warmth, warmth)) / self._at_pivot**2

    def patterns(self, bands: Mapping[str, Band]) -> Array:
        """A root of `covariance`: the share that each map of `bands` has of some independent patterns."""
        column, warmth = np.transpose([self.brightness(band) for band in bands.values()])
        warmth[[name in self.templates for name in bands]] = 0
        traced = np.array([self.templates.get(name, 1.0) for name in bands])
        mixing = np.ones((len(bands), 1))
        if self.coherence < 1:
            values, vectors = np.linalg.eigh(self._coherences(np.log2([b.nu_GHz for b in bands.values()])))
            mixing = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T  # rounding leaves some below 0
        own = np.diag(column * (1 - traced**2) ** 0.5)
        shares = np.column_stack([(column * traced)[:, None] * mixing, warmth, own])
        return shares[:, shares.any(axis=0)]

    def check_templates(self, known: Collection[str]) -> None:
        """Refuse a name in `templates` that is not among the `known` ones."""
        for name in self.templates:
            if name not in known:
                raise InputError(f"templates: the survey has no template '{name}'; {suggest(name, known)}")

    @property
    def _at_pivot(self) -> Array:
        return greybody_mode(self.nu_GHz, self.T_d, self.beta)

    def _readings(self, band: Band) -> tuple[Array, Array]:
        column = band_mode(band, 0.0, self.T_d, self.beta)
        warmth = band_mode(band, 0.0, self.T_d, self.beta, "temperature")
        return column, warmth * self.T_scatter / self.T_d

    def _coherences(self, octave: Array) -> Array:
        return self.coherence ** np.subtract.outer(octave, octave) ** 2


@dataclass(frozen=True, repr=False)
class DustForeground(MilkyWay):
    """A `MilkyWay` with the defaults of `[survey.foregrounds]`: no `T_scatter`, and a `power` to be given."""

    power: float = field()
    T_scatter: float = 0.0
