"""What each mock field would have left in a measurement's spectra, had its sky been as bright as the data's.

The faint interlopers are scaled by the stack of the catalogued ones. The cleaning also brings in some of the
line from other channels, which is scaled by the power that the data show in the channels nearby.
"""

from collections.abc import Mapping

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.records.empirical import THEORY, EmpiricalPrior
from faintline.records.recipes import Stack

# Where the data cannot tell, the stack is as in the mocks to a factor of 2, and the line's power to 10.
_LN_STACK_WIDTH, _LN_POWER_WIDTH = 0.7, 2.3
_IMPLAUSIBLE = 4.0  # sigmas
_NEARBY = 0.08  # in ln frequency
_BRIGHT_SHARE = 0.16  # of the fields, whose line so outshines the other channels' that it shows the transfer


def residuals(prior: EmpiricalPrior, stack: Stack | None) -> Array:
    """What is left of all but the line, in Jy^2/sr and shaped (spectrum, field), for the data's `stack`."""
    if stack is None or prior.stacks is None:
        return prior.tables["residual"]
    factors, miss = _factors(*stack, prior.stacks, _LN_STACK_WIDTH)
    if miss > _IMPLAUSIBLE:
        raise InputError(
            f"the catalogued galaxies' lines stack to {stack.value:.3g} +- {stack.error:.2g} Jy/sr, but to "
            f"{np.median(prior.stacks):.3g} in the mock fields; check the cube's unit and frequencies, "
            "and the catalogue's positions, redshifts and masses"
        )
    return prior.tables["residual"] * factors**2


def transfers(prior: EmpiricalPrior) -> Array:
    """The share of each auto-spectrum's own line that the cleaning leaves."""
    return np.quantile(prior.tables["signal"] / prior.tables["seen"], _BRIGHT_SHARE, axis=1)


def leaks(prior: EmpiricalPrior, powers: Mapping[int, tuple[float, float]] | None = None) -> Array:
    """The rest of what it leaves of the line, in Jy^2/sr and shaped (auto-spectrum, field).

    `powers` hold the line's cleaned power in the data, and its error, by the index of the spectrum.
    """
    signal = prior.tables["signal"]
    leaked = signal - transfers(prior)[:, None] * prior.tables["seen"]
    if powers:
        measured, (values, errors) = list(powers), np.transpose(list(powers.values()))
        ln_nu = np.log([prior.spectra[index].nu_GHz[0] for index in measured])
        for index, near in zip(
            measured, np.exp(-(((ln_nu[:, None] - ln_nu) / _NEARBY) ** 2) / 2), strict=True
        ):
            error = float(np.linalg.norm(near * errors))
            leaked[index] *= _factors(near @ values, error, near @ signal[measured], _LN_POWER_WIDTH)[0]
    return leaked


def shares(prior: EmpiricalPrior, *, of_theory: bool = False) -> dict[str, Array]:
    """The quantities "seen" and "field", each shaped (auto-spectrum, field).

    "field" is over the fields' own mean, or `of_theory` over the theory's power.
    """
    seen, usual, count = prior.tables["seen"] / prior.tables["whole"], prior.tables["usual"], prior.n_fields
    if of_theory:
        return {"seen": seen, "field": seen * usual / prior.tables[THEORY][:, None]}
    # Each field has its own resampling of the others, since so few skewed powers fix their mean only roughly.
    repeats = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), min(count, 500))
    means = (usual @ repeats.T / count)[:, np.arange(count) % len(repeats)]
    return {"seen": seen, "field": seen * usual / means}


def _factors(value: float, error: float, mocks: Array, ln_width: float) -> tuple[Array, float]:
    """For each of the `mocks`, a draw of what a measured `value` is without its noise, over the mock's own.

    The prior is lognormal, and `ln_width` wider than the mocks. Also returns how many sigmas apart they are.
    """
    centre, width = np.log(mocks).mean(), np.hypot(np.log(mocks).std(), ln_width)
    error = max(error, 1e-6 * abs(value), 1e-12 * mocks.min())
    steps = np.linspace(-6, 6, 200)
    levels = np.union1d(np.exp(centre + width * steps), value + error * steps)
    levels = levels[levels > 0]
    chi2 = ((levels - value) / error) ** 2 + ((np.log(levels) - centre) / width) ** 2
    density = np.exp((chi2.min() - chi2) / 2)
    below = np.append(0, np.cumsum((density[1:] + density[:-1]) * np.diff(np.log(levels))))
    quantiles = (np.random.default_rng(0).permutation(mocks.size) + 0.5) / mocks.size
    return np.interp(quantiles, below / below[-1], levels) / mocks, float(np.sqrt(chi2.min()))
