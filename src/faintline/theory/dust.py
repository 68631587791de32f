"""The spectrum and evolution of dusty galaxies (Shang et al. 2012). Points run along the last axis."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel

from faintline.core.arrays import Array, Indices, Values
from faintline.core.exponential import exponentiated
from faintline.core.functions import UserFunction
from faintline.core.quadrature import gauss_legendre, interpolation
from faintline.physics.units import H_OVER_K, INFRARED_GHZ, JY_MPC2_GHZ_IN_L_SUN
from faintline.theory.engine.grids import Grids
from faintline.theory.engine.terms import Evaluator
from faintline.theory.template_dust import LAST_WARMING_Z, TemplateSpectrum

DustName = Literal["shang12", "maniyar21"]


def _evolution(ln_a: Array, values: Values) -> Array:
    """L0 (1 + z)^delta, turning over at `z_turn` if that is given, in Jy Mpc^2/Msun. `ln_a` is ln(1 + z)."""
    rise = exponentiated(np.log(10) * values["log10_L0"] + values["delta"] * ln_a)
    if "z_turn" not in values:
        return rise
    return rise / (1 + exponentiated(values["delta_turn"] * (ln_a - np.log1p(values["z_turn"]))))


def temperature(ln_a: Array, values: Values) -> Array:
    """The dust's, in K. `ln_a` is ln(1 + z)."""
    return values["T_d"] * exponentiated(values["alpha_T"] * ln_a)


@lru_cache(maxsize=4)
def _break_point(slopes: bytes) -> Array:
    """The positive root of x / (1 - e^-x) = slope, which exists only above 1. SciPy's Lambert W is slower.

    Every factor of a batch asks for the same ones.
    """
    slope = np.frombuffer(slopes)
    root = np.where(slope > 1, slope, np.nan)
    while True:  # Newton's steps fall toward the root, and square their error
        fall = slope * np.exp(-root)
        root -= (step := (root - slope + fall) / (1 - fall))
        if not (step > 1e-7).any():
            return root


@dataclass(frozen=True)
class DustSpectrum:
    """A modified blackbody that turns into nu^-gamma where the slopes match. It equals 1 at that break."""

    beta: Array
    gamma: Array
    x_break: Array  # h nu / k T
    nu_break: Array  # rest-frame GHz

    @classmethod
    def of(cls, temperature: Array, beta: Array, gamma: Array) -> Self:
        slope = 3 + beta + gamma
        x_break = _break_point(slope.astype(float).tobytes()).reshape(slope.shape)
        return cls(beta, gamma, x_break, x_break / H_OVER_K * np.where(temperature > 0, temperature, np.nan))

    def __call__(self, nu: Array, stretch: Array | float = 1.0, rows: Indices | slice = slice(None)) -> Array:
        """Theta at the rest frequency `nu` x `stretch`, in GHz, for the redshifts that `rows` picks.

        This is the model's inner loop: logarithms are taken before they broadcast, and large arrays reused.
        """
        scale = stretch / self.nu_break
        ln_ratio = np.log(nu) + np.log(scale)[rows]
        sed = ln_ratio * (3 + self.beta)
        ln_ratio *= -self.gamma
        sed = exponentiated(np.minimum(sed, ln_ratio, out=sed))
        x = np.multiply(nu, (scale * self.x_break)[rows], out=ln_ratio)
        x = exponentiated(np.minimum(x, self.x_break, out=x))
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


def greybody(nu: ArrayLike, T: ArrayLike, beta: ArrayLike, gamma: ArrayLike = 1.7) -> Array:
    """The built-in SED at rest frequency `nu` (GHz) and temperature `T` (K). The arguments broadcast.

    It is nu^`beta` times a blackbody, and then nu^-`gamma`. It equals 1 where their slopes match.
    """
    frequency, *shape = (np.atleast_1d(np.asarray(value, dtype=float)) for value in (nu, T, beta, gamma))
    return DustSpectrum.of(*shape)(frequency)


@dataclass(frozen=True)
class _OwnSpectrum:
    """A user's SED, with the interface of `DustSpectrum`."""

    sed: UserFunction
    z: Array
    values: Values

    def __call__(self, nu: Array, stretch: Array | float = 1.0, rows: Indices | slice = slice(None)) -> Array:
        rest = nu * np.broadcast_to(stretch, self.z.shape)[rows]
        return self.sed(self.values, rest, self.z[rows]) * np.ones_like(rest)

    def infrared(self, order: int) -> Array:
        # A table's corners and spikes converge slowly, so the panels multiply faster than the order.
        edges = np.geomspace(*INFRARED_GHZ, order * min(order, 24) // 4)
        ln_nu, weights = gauss_legendre(np.log(edges), 4)
        return np.einsum("i,i...", weights * np.exp(ln_nu), self(np.exp(ln_nu)[:, None, None]))


@dataclass(frozen=True)
class DustModel:
    """A galaxy's spectrum is its profile's light times `evolution` times `spectrum`, in Jy Mpc^2.

    The spectrum is a greybody, a mean of SIDES's `templates`, or the user's `sed`. If `in_L_IR`, the
    profile's light is already L_IR, in Lsun. `ln_a` is a column of ln(1 + z).
    """

    sed: UserFunction | None = None
    in_L_IR: bool = False
    templates: bool = False

    @property
    def parameters(self) -> tuple[str, ...]:
        built_in = ("U_0", "U_evolution") if self.templates else ("T_d", "alpha_T", "beta", "gamma")
        spectral = self.sed.parameters if self.sed else built_in
        return spectral if self.in_L_IR else (*spectral, "log10_L0", "delta", "z_turn", "delta_turn")

    @property
    def kinks(self) -> tuple[float, ...]:
        """The redshifts at which its spectrum bends sharply."""
        return (LAST_WARMING_Z,) if self.templates and not self.sed else ()

    def spectrum(self, ln_a: Array, values: Values) -> DustSpectrum | TemplateSpectrum | _OwnSpectrum:
        if self.sed:
            return _OwnSpectrum(self.sed, np.expm1(ln_a), values)
        if self.templates:
            return TemplateSpectrum(np.expm1(ln_a), values["U_0"], values["U_evolution"])
        return DustSpectrum.of(temperature(ln_a, values), values["beta"], values["gamma"])

    def infrared(self, ln_a: Array, grids: Grids) -> Evaluator:
        """The spectrum's integral from 8 to 1000 micron, in GHz."""
        order = round(grids.frequency) + 2
        # The integral depends on z only through the temperature, so a few redshifts carry it.
        anchors, spread = interpolation(ln_a[:, 0], order)
        return lambda values: np.exp(spread @ np.log(self.spectrum(anchors[:, None], values).infrared(order)))

    def evolution(self, ln_a: Array, grids: Grids) -> Evaluator:
        if not self.in_L_IR:
            return lambda values: _evolution(ln_a, values)
        infrared = self.infrared(ln_a, grids)
        return lambda values: 1 / (JY_MPC2_GHZ_IN_L_SUN * infrared(values))
