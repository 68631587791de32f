"""The spectrum and evolution of dusty galaxies (Shang et al. 2012). Points run along the last axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import exprel, lambertw

from faintline.core.arrays import Array, Indices, Values
from faintline.core.quadrature import gauss_legendre
from faintline.core.units import H_OVER_K, INFRARED_GHZ

PARAMETERS = ("log10_L0", "delta", "z_turn", "delta_turn", "T_d", "alpha_T", "beta", "gamma")


def evolution(ln_a: Array, values: Values) -> Array:
    """L0 (1 + z)^delta, turning over at `z_turn` if that is given, in Jy Mpc^2/Msun. `ln_a` is ln(1 + z)."""
    rise = np.exp(np.log(10) * values["log10_L0"] + values["delta"] * ln_a)
    if "z_turn" not in values:
        return rise
    return rise / (1 + np.exp(values["delta_turn"] * (ln_a - np.log1p(values["z_turn"]))))


@dataclass(frozen=True)
class DustSpectrum:
    """A modified blackbody that turns into nu^-gamma where the slopes match. It equals 1 at that break."""

    beta: Array
    gamma: Array
    x_break: Array  # h nu / k T
    nu_break: Array  # rest-frame GHz

    @classmethod
    def at(cls, ln_a: Array, values: Values) -> Self:
        """The spectrum at the redshifts whose ln(1 + z) is `ln_a`."""
        beta, gamma = values["beta"], values["gamma"]
        slope = 3 + beta + gamma
        # The positive root of x / (1 - e^-x) = slope, which exists only above 1.
        x_break = np.where(slope > 1, slope + lambertw(-slope * np.exp(-slope)).real, np.nan)
        temperature = np.where(values["T_d"] > 0, values["T_d"], np.nan) * np.exp(values["alpha_T"] * ln_a)
        return cls(beta, gamma, x_break, x_break / H_OVER_K * temperature)

    def __call__(self, nu: Array, stretch: Array | float = 1.0, rows: Indices | slice = slice(None)) -> Array:
        """Theta at the rest frequency `nu` x `stretch`, in GHz, for the redshifts that `rows` picks.

        This is the model's inner loop: logarithms are taken before they broadcast, and large arrays reused.
        """
        scale = stretch / self.nu_break
        ln_ratio = np.log(nu) + np.log(scale)[rows]
        sed = ln_ratio * (3 + self.beta)
        ln_ratio *= -self.gamma
        np.exp(np.minimum(sed, ln_ratio, out=sed), out=sed)
        x = np.multiply(nu, (scale * self.x_break)[rows], out=ln_ratio)
        np.exp(np.minimum(x, self.x_break, out=x), out=x)
        x -= 1
        sed /= x
        sed *= np.expm1(self.x_break)
        return sed

    def infrared(self, order: int) -> Array:
        """The integral of Theta from 8 to 1000 micron, in GHz, with `order` nodes below the break."""
        low, high = INFRARED_GHZ
        knee = np.clip(self.nu_break, low, high)
        nodes, weights = gauss_legendre(np.array([0.0, 1.0]), order)
        thermal = np.einsum("i,i...", weights, self(low + np.multiply.outer(nodes, knee - low))) * (
            knee - low
        )
        span = np.log(high / knee)
        return thermal + knee * (knee / self.nu_break) ** -self.gamma * span * exprel((1 - self.gamma) * span)
