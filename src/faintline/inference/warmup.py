"""Warm-up: fit a proposal to the posterior by adaptive importance sampling, starting from its peaks.

Every draw keeps its use in later rounds, weighted against the sum of all the rounds' proposals
(Cornuet et al. 2012), so a tail that one draw has found is not forgotten.
"""

from dataclasses import dataclass
import os
import numpy as np

from faintline.core.arrays import Array
from faintline.core.progress import Report
from faintline.inference.mixture import Mixture
from faintline.inference.optimise import find_modes
from faintline.inference.target import Target
E_=lambda n,d:float(os.environ.get(n,d))
_DOF = E_('DOF',20.0)
_MAX_COMPONENTS = int(E_('K',12))
_MIN_ROUNDS, _MAX_ROUNDS = int(E_('R',6)), 30


@dataclass(frozen=True)
class WarmUp:
    """The frozen proposal, the share of its draws that a chain would accept, and walkers to start from."""

    proposal: Mixture
    acceptance: float
    walkers: Array


def warm_up(target: Target, walkers: int, rng: np.random.Generator, report: Report) -> WarmUp:
    report("Finding the best fit", None)
    modes = find_modes(target, rng)
    size = target.dimensions
    count = max(int(E_('N',2000)), 12 * size**2, 2 * walkers)
    mixture = Mixture(
        np.full(len(modes), 1 / len(modes)),
        np.array([mode.centre for mode in modes]),
        np.linalg.cholesky([mode.covariance for mode in modes]),
        np.full(len(modes), _DOF),
    )
    report("Fitting the proposal", None)
    proposals: list[Mixture] = []
    points, log_target, log_proposals = np.empty((0, size)), np.empty(0), np.empty(0)
    efficiencies: list[float] = []
    while not _has_settled(efficiencies):
        proposal = mixture.with_tails(E_('WS',0.3), E_('WT',1.3), 4.0)
        new = proposal.draw(count, rng)
        log_new, log_own = target(new), proposal.log_density(new)
        efficiencies.append(_effective_count(log_new - log_own) / count)
        log_others = [earlier.log_density(new) for earlier in proposals]
        log_proposals = np.concatenate(
            [np.logaddexp(log_proposals, proposal.log_density(points)), np.logaddexp.reduce([log_own, *log_others])]
        )
        points, log_target = np.vstack([points, new]), np.concatenate([log_target, log_new])
        proposals.append(proposal)
        mixture = _refit(mixture, points, log_target - log_proposals, rng)
    if os.environ.get('V'): print(len(modes),np.round(efficiencies,2),len(mixture.weights),target.calls)
    proposal = mixture.with_tails(E_('FS',0.15), E_('FT',1.2), 4.0)
    # The largest of log weight + Gumbel noise are a weighted draw without replacement.
    log_weights = log_target - log_proposals
    chosen = np.argsort(-(log_weights + rng.gumbel(size=len(points))))[:walkers]
    ratio = log_target[chosen] - proposal.log_density(points[chosen])
    acceptance = np.exp(np.minimum(0, (log_new - log_own)[:256, None] - ratio)).mean()
    return WarmUp(proposal, float(acceptance), points[chosen])


def _has_settled(efficiencies: list[float]) -> bool:
    """Whether the last two rounds have stopped gaining on the ones before."""
    if len(efficiencies) < _MIN_ROUNDS:
        return False
    recent, earlier = min(efficiencies[-2:]), max(efficiencies[:-2])
    return len(efficiencies) >= _MAX_ROUNDS or recent > 0.4 or (0.1 < recent and max(efficiencies[-2:]) < 1.1 * earlier)


def _effective_count(log_weights: Array) -> float:
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights @ weights))


def _refit(mixture: Mixture, points: Array, log_weights: Array, rng: np.random.Generator) -> Mixture:
    size = points.shape[1]
    # While the proposal is poor a few draws hold all the weight. Capping the largest keeps the fit stable.
    ranked = np.sort(log_weights[np.isfinite(log_weights)])
    cap = ranked[-min(len(ranked), int(E_('CAP',3)) * size + 10)]
    log_weights = np.minimum(log_weights, cap)
    weights = np.exp(log_weights - cap)
    useful = weights > 1e-3
    points, weights = points[useful], weights[useful]
    affordable = int(_effective_count(log_weights) / (E_('AF',2) * (size + 1) * (size + 2)))
    count = min(_MAX_COMPONENTS, affordable, 2 * len(mixture.weights) + 1)
    return mixture.split(count, points, weights, rng).refit(points, weights, int(E_('IT',8)))
