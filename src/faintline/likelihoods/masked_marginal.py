"""Integrating a skewed residual out of a Gaussian likelihood.

A line's amplitude and its residual lie along a thin, curved valley, in which a sampler is slow. The data fix
only their sum, so the residual can be integrated out once, into a table.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from faintline.core.arrays import Array
from faintline.records.residuals import Skewed, Tabulated

_SCORES = np.linspace(-6, 6, 161)
_SMOOTHING = 0.15  # in Gaussian scores; it hides the knots of a table, and widens a distribution by 1%
_FAR = np.geomspace(8, 1e8, 30)  # errors


class MarginalResiduals:
    """Residuals with these `laws`, of which the model holds the medians.

    Each adds its column of `directions` to the whitened data, for every Jy^2/sr above its median.
    """

    def __init__(self, laws: Sequence[Skewed | Tabulated], directions: Array) -> None:
        self._laws = laws
        self._directions = directions
        self._amplitudes = np.linalg.pinv(directions)
        self._errors = np.linalg.norm(self._amplitudes, axis=1)
        self._tables = [_signed_roots(law, error) for law, error in zip(laws, self._errors, strict=True)]
        self.log_peak = sum(peak for _, _, peak in self._tables)
        """The log of the likelihood's highest value, over that of one with no residuals."""

    def pulls(self, whitened: Array) -> Array:
        """`whitened` misfits, shaped (row, point), changed so that their chi-squared is the marginal one."""
        excesses = self._amplitudes @ whitened
        roots = [np.interp(excess, *table[:2]) for excess, table in zip(excesses, self._tables, strict=True)]
        return whitened + self._directions @ (self._errors[:, None] * roots - excesses)

    def draw(self, rng: np.random.Generator) -> Array:
        """How far each residual is above its median, in one sky."""
        return np.array(
            [np.diff(law.value(np.array([0, rng.standard_normal()]))).item() for law in self._laws]
        )


def as_gaussians(law: Skewed | Tabulated, error: float) -> tuple[Array, Array, Array]:
    """The centres, widths and weights of Gaussians that add up to a law about its median, with noise."""
    values = law.value(_SCORES) - law.value(np.zeros(1))
    weights = np.exp(-(_SCORES**2) / 2)
    return values, np.hypot(error, _SMOOTHING * np.gradient(values, _SCORES)), weights / weights.sum()


def _signed_roots(law: Skewed | Tabulated, error: float) -> tuple[Array, Array, float]:
    """Measured excesses over the law's median; the signed root of the chi-squared of each; and the peak."""
    values, widths, weights = as_gaussians(law, error)
    beyond = [values[0] - widths[0] * _FAR, values[-1] + widths[-1] * _FAR]
    excesses = np.unique(np.concatenate([values, error * np.linspace(-8, 8, 161), *beyond]))
    exponents = -(((excesses[:, None] - values) / widths) ** 2) / 2
    log_density = logsumexp(exponents, axis=1, b=weights * error / widths)
    peak = log_density.argmax()
    roots = np.sign(excesses - excesses[peak]) * np.sqrt(2 * (log_density[peak] - log_density))
    return excesses, roots, float(log_density[peak])
