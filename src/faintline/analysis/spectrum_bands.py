"""The posterior of a likelihood's rows, and of one of its angular spectra at any multipoles."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from faintline.analysis.posterior import Posterior
from faintline.analysis.terms import Term
from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError, suggest
from faintline.likelihoods import BandpowerLikelihood, Bandpowers, Windows
from faintline.records.curve_bands import CurveBand
from faintline.records.measurements import in_ell_range
from faintline.theory.emission import Emission
from faintline.theory.observables.shot_noise import pairs_with_a_cut
from faintline.theory.samples import as_numbers

MAX_MULTIPOLES = 1000
HELD = "marginalised terms held"
_UNIT = "the data's"


def row_band(analysis: Posterior, name: str, draws: Values) -> CurveBand:
    """The model of the likelihood `name`, in its data's order and unit."""
    term = next(term for term in analysis._terms if term.name == name)
    samples = _samples(analysis, term, draws)
    rows = np.arange(samples.shape[1])
    note = HELD if getattr(term.predictor, "marginalised", 0) else ""
    return CurveBand(name, rows.astype(float), samples, _UNIT, rows >= 0, note, analysis.synthetic)


def spectrum_band(analysis: Posterior, name: str, ell: ArrayLike | None, draws: Values) -> CurveBand:
    """A pair's spectrum as its likelihood models it: with shot noise, in its data's quantity and unit."""
    likelihood, pair = _fitted_pair(analysis, name)
    data = likelihood.data
    measured = data.select((np.sort(data.row_fields, axis=1) == pair).all(axis=1))
    reached = measured.windows.ell[np.unique(measured.windows.weights.indices)]
    span = max(reached.min(), measured.ell.min() / 2), min(reached.max(), 2 * measured.ell.max())
    if ell is None:
        ell = np.unique(np.geomspace(max(span[0], 2), max(span[1], 2), 50).round())
    ell = np.atleast_1d(as_numbers(ell, "ell"))
    distinct, place = np.unique(ell, return_inverse=True)
    if (count := distinct.size) > MAX_MULTIPOLES:
        raise InputError(f"there are {count:,} multipoles, and the limit is {MAX_MULTIPOLES:,}")
    # Errors this large leave the correction of Limber's approximation to its own size, as in `Sky.spectra`.
    blank = Bandpowers(
        field1=[pair[0]] * count,
        field2=[pair[1]] * count,
        windows=Windows.at(distinct),
        value=np.zeros(count),
        covariance=np.full(count, 1e100),
        unit=data.unit,
    )
    constant = {key: level for key, level in likelihood.shot_noise.items() if sorted(key) == pair}
    smooth = replace(
        likelihood, data=blank.as_d_ell() if data.is_d_ell else blank, shot_noise=constant, n_simulations=None
    )
    emission = Emission(analysis.sky, analysis._space.probes, analysis.fixed)
    if smooth.dust_shot_noise and not pairs_with_a_cut(emission, [pair]):
        smooth = replace(smooth, dust_shot_noise=None)  # it was meant for other pairs
    predictor = smooth.predictor(
        emission, replace(analysis._space, repeated=[], choices=[]), analysis.tolerance
    )
    samples = _samples(
        analysis, Term(name, smooth, predictor, smooth.conversion(analysis.sky)[:, None]), draws
    )
    quantity = "D_ell" if data.is_d_ell else "C_ell"
    return CurveBand(
        name, ell, samples[:, place], _UNIT, in_ell_range(ell, *span), quantity, analysis.synthetic
    )


def _fitted_pair(analysis: Posterior, name: str) -> tuple[BandpowerLikelihood, list[str]]:
    known = {
        " x ".join(order): (likelihood, sorted(pair))
        for likelihood in reversed(analysis.likelihoods.values())
        if isinstance(likelihood, BandpowerLikelihood)
        for pair in np.unique(likelihood.data.row_fields, axis=0).tolist()
        for order in (pair, pair[::-1])
    }
    if name not in known:
        hint = suggest(name, known) if known else "a likelihood's name gives the band of its rows"
        raise InputError(f"no likelihood of bandpowers has this pair; {hint}")
    return known[name]


def _samples(analysis: Posterior, term: Term, draws: Values) -> Array:
    """Shaped (sample, row)."""
    count, step = len(next(iter(draws.values()))), analysis._batch
    samples = np.empty((count, len(term.conversion)))
    for start in range(0, count, step):
        with np.errstate(all="ignore"):
            samples[start : start + step] = term.model(
                {n: x[start : start + step] for n, x in draws.items()}
            ).T
    return samples
