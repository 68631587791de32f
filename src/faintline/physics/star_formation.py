"""Quenching, the main sequence and starbursts (Bethermin et al. 2017). Rates are in Msun/yr."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import erfc, expit, log_ndtr, ndtri_exp

from faintline.core.arrays import Array, Flags
from faintline.core.display import short_repr
from faintline.core.ranges import EXPONENT, FRACTION, POSITIVE, SCATTER, require_ranges


@dataclass(frozen=True)
class StarFormationLaw:
    """Which galaxies form stars, and how fast.

    quenching_log10_M, quenching_width: a share (1 - q) erfc((log10 M - `quenching_log10_M`) /
        `quenching_width`) / 2 of the galaxies form stars. Each is a polynomial in z, from the constant term
        up.
    quenched_floor, quenched_floor_evolution: in that share, q is `quenched_floor` (1 +
        z)^`quenched_floor_evolution`.
    m0, a0, a1, m1, a2: the constants of the main sequence of Schreiber et al. 2015.
    salpeter_offset [dex]: how far the masses and rates of that fit are above those for a Chabrier IMF.
    low_z_drop [dex]: how far the main sequence is lowered at low redshift.
    low_z_span: the drop is linear in z. It has that size at the first of these, and ends at the second.
    starburst_fraction, starburst_fraction_slope, starburst_z_max: the share of starbursts is
        `starburst_fraction` + `starburst_fraction_slope` min(z, `starburst_z_max`).
    main_sequence_boost, starburst_boost: the rates of ordinary galaxies and of starbursts, over the main
        sequence's.
    scatter [dex]: the scatter of the rates.
    SFR_max [Msun/yr]: a rate above this is drawn again.
    LIR_per_SFR [Lsun/(Msun/yr)]: the infrared luminosity for each unit of star formation.
    """

    quenched_floor: float = 0.101681
    quenched_floor_evolution: float = -1.03861
    quenching_log10_M: tuple[float, ...] = (10.5296, 0.223213, 0.0912848)
    quenching_width: tuple[float, ...] = (0.848799, 0.0417672, -0.0158969)
    # Schreiber et al. 2015, in its own symbols and for its Salpeter IMF.
    m0: float = 0.5
    a0: float = 1.5
    a1: float = 0.3
    m1: float = 0.36
    a2: float = 2.5
    salpeter_offset: float = 0.24
    low_z_drop: float = 0.1
    low_z_span: tuple[float, float] = (0.2185, 0.5)
    starburst_fraction: float = 0.015
    starburst_fraction_slope: float = 0.015
    starburst_z_max: float = 1.0
    main_sequence_boost: float = 0.87
    starburst_boost: float = 5.3
    scatter: float = 0.3
    SFR_max: float = 1000.0
    LIR_per_SFR: float = 1e10

    __repr__ = short_repr

    def __post_init__(self) -> None:
        require_ranges(
            self,
            quenched_floor=FRACTION,
            quenched_floor_evolution=EXPONENT,
            starburst_fraction=FRACTION,
            starburst_z_max=(0, 20),
            main_sequence_boost=POSITIVE,
            starburst_boost=POSITIVE,
            scatter=SCATTER,
            SFR_max=POSITIVE,
            LIR_per_SFR=(1e6, 1e14),
        )

    def star_forming_fraction(self, z: Array, log10_M: Array) -> Array:
        """Among galaxies at the redshift `z` with the stellar mass `log10_M` (Msun)."""
        floor = self.quenched_floor * (1 + z) ** self.quenched_floor_evolution
        # The fitted width passes through zero at z = 8.7, beyond which it would quench every galaxy.
        width = np.maximum(polyval(z, self.quenching_width), 1e-3)
        excess = (log10_M - polyval(z, self.quenching_log10_M)) / width
        return (1 - floor) * erfc(excess) / 2

    def main_sequence(self, z: Array, log10_M: Array) -> Array:
        """log10 of the main sequence's rate (Msun/yr) at the redshift `z` and the mass `log10_M` (Msun)."""
        m = log10_M + self.salpeter_offset - 9
        r = np.log10(1 + z)
        salpeter = m - self.m0 + self.a0 * r - self.a1 * np.maximum(0, m - self.m1 - self.a2 * r) ** 2
        start, end = self.low_z_span
        return salpeter - self.salpeter_offset - self.low_z_drop * np.maximum(end - z, 0) / (end - start)

    def starburst_probability(self, z: Array) -> Array:
        """Among galaxies that form stars at the redshift `z`."""
        rising = self.starburst_fraction_slope * np.minimum(z, self.starburst_z_max)
        return np.clip(self.starburst_fraction + rising, 0, 1)

    def starburst_probability_given(self, rate: Array, z: Array, log10_M: Array) -> Array:
        """The same given the `rate` (Msun/yr), `z` and `log10_M` (Msun): starbursts lie above the rest."""
        prior = self.starburst_probability(z)
        with np.errstate(divide="ignore"):
            above = np.log10(np.maximum(rate, 1e-30)) - self.main_sequence(z, log10_M)
            calm, burst = above - np.log10(self.main_sequence_boost), above - np.log10(self.starburst_boost)
            evidence = (calm**2 - burst**2) / (2 * max(self.scatter, 1e-3) ** 2)
            return expit(np.log(prior) - np.log1p(-prior) + evidence)

    def draw_rate(self, z: Array, log10_M: Array, starburst: Flags, rng: np.random.Generator) -> Array:
        """Rates in Msun/yr, drawn with `rng` about the sequence of each `z`, `log10_M` and `starburst`.

        One above `SFR_max` is drawn again, not clipped.
        """
        boost = np.where(starburst, np.log10(self.starburst_boost), np.log10(self.main_sequence_boost))
        centre = self.main_sequence(z, log10_M) + boost
        ceiling = (np.log10(self.SFR_max) - centre) / max(self.scatter, 1e-6)
        deviate = rng.standard_normal(z.size)
        over = np.flatnonzero(deviate > ceiling)
        # One draw from the truncated normal is the same as drawing until the rate is low enough.
        deviate[over] = ndtri_exp(log_ndtr(ceiling[over]) - rng.standard_exponential(z.size)[over])
        return np.minimum(10 ** (centre + self.scatter * deviate), self.SFR_max)
