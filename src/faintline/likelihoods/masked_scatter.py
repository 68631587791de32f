"""The chance of the measured powers given a line's cosmic means, with all that a field adds integrated out.

Each spectrum measures its cosmic mean times the field's luck, plus a residual, plus noise. Sampling the first
two would leave a thin, curved valley where the sky rules, and a funnel where the noise does. So each
spectrum's density is tabulated once against its mean, and a Gaussian copula joins the spectra.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr, ndtri

from faintline.core.arrays import Array
from faintline.likelihoods.masked_marginal import as_gaussians
from faintline.likelihoods.masked_model import MaskedSpectrum
from faintline.records.residuals import ResidualPrior, Skewed, Tabulated

_E_FOLDS = 14.0  # of power, on either side of what is measured
_STEPS_IN_WIDTH, _LN_STEPS = 12, (0.01, 0.1)
_LUCK_SCORES = np.linspace(-8, 8, 641)
_OUTLIERS = 1e-12  # the weight of tails that never vanish, so that a sampler can find its way in from afar
_MOST_SCORE = 6.0
_ONE_SIGMA = np.array([-1.0, 1.0])

Law = Skewed | Tabulated


class FieldScatter:
    """The `measured` rows of some `spectra` of a `prior`, whose model is that of the median field.

    Only each one's mean power counts. A few galaxies decide its slope in k, so that is left free.
    `whiten` makes the rows' noise independent, and of unit variance.
    """

    log_peak = 0.0

    def __init__(
        self,
        prior: ResidualPrior,
        spectra: Sequence[MaskedSpectrum],
        measured: Array,
        whiten: Callable[[Array], Array],
    ) -> None:
        count, laws = len(spectra), [spectrum.prior for spectrum in spectra]
        self._shapes, slopes = np.zeros((2, measured.size, count))
        excess, held = measured[:, None].copy(), [spectrum.residuals({}) for spectrum in spectra]
        for index, spectrum in enumerate(spectra):
            self._shapes[spectrum.rows, index], slopes[spectrum.rows, index] = spectrum.templates.T
            excess[spectrum.rows] -= held[index].get("residual", 0.0)
        basis, triangle = np.linalg.qr(whiten(np.hstack([slopes, self._shapes])))
        self._directions = basis[:, count:]
        inverse = np.linalg.inv(triangle[count:, count:])
        self._amplitudes = inverse @ self._directions.T
        excess = whiten(excess)
        self._measured = self._amplitudes @ excess[:, 0]
        self._wiggles = excess - basis @ (basis.T @ excess)  # about a smooth spectrum; no model changes them
        self._errors = np.linalg.norm(inverse, axis=1)
        self._noise = inverse @ inverse.T
        self._log_gaussian = -np.linalg.slogdet(2 * np.pi * self._noise)[1] / 2
        self._lucks = [law.distributions["field"] for law in laws]
        self._residuals = [law.distributions["interlopers"] for law in laws if any(held)]
        # A residual is counted in the line's power before the cleaning.
        self._transfers = np.array([prior.bin_weights @ law.transfer_shape for law in laws])
        names = ("field", "interlopers")[: 1 + any(held)]
        mixing = prior.mixing([(law, name) for name in names for law in laws])
        self._mixing = mixing.reshape(len(names), count, -1)
        self._tables = [self._tabulate(index, prior.n_fields) for index in range(count)]
        spreads = np.diff([self._offsets(np.ones(count), np.full((2, count), s)) for s in _ONE_SIGMA], axis=0)
        self._shared = spreads[0, : len(names), :, None] / 2 * self._mixing

    def _powers(self, whitened: Array) -> Array:
        """The line's in the median field, shaped (spectrum, point), from a model's `whitened` misfits."""
        return self._measured[:, None] - self._amplitudes @ whitened

    def pulls(self, whitened: Array) -> Array:
        """`whitened` misfits, shaped (row, point), changed to be unit Gaussians from field to field."""
        _, scores, factors = self._at(whitened)
        apart = np.linalg.solve(factors, scores.T[..., None])[..., 0].T
        return self._wiggles + self._directions @ apart

    def log_stretch(self, whitened: Array) -> Array:
        """The log of the density, less that of the `pulls` if they were the noise's alone."""
        log_densities, scores, factors = self._at(whitened)
        log_volume = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        return np.sum(log_densities + scores**2 / 2, axis=0) - log_volume - self._log_gaussian

    def draw(self, whitened: Array, rng: np.random.Generator) -> Array:
        """How far one field's rows are above those of the model that has these `whitened` misfits."""
        scores = self._mixing @ rng.standard_normal(self._mixing.shape[-1])
        return self._shapes @ self._offsets(self._powers(whitened)[:, 0], scores).sum(axis=0)

    def _offsets(self, powers: Array, scores: Array) -> Array:
        """What the luck and the residual add to each spectrum, at `scores` shaped (either, spectrum)."""
        offsets = np.zeros((2, powers.size))
        for index, luck in enumerate(self._lucks):
            usual, own = luck.value(np.array([0, scores[0, index]]))
            offsets[0, index] = powers[index] * (own / usual - 1)
        for index, residual in enumerate(self._residuals):
            usual, own = residual.value(np.array([0, scores[1, index]]))
            offsets[1, index] = (own - usual) / self._transfers[index]
        return offsets

    def _at(self, whitened: Array) -> tuple[Array, Array, Array]:
        """Each spectrum's log density and Gaussian score, and each point's factor of their correlations."""
        powers = np.maximum(self._powers(whitened), 1e-300)
        log_densities, scores = np.array(
            [
                [np.interp(ln_power, nodes, column) for column in columns]
                for ln_power, (nodes, *columns) in zip(np.log(powers), self._tables, strict=True)
            ]
        ).transpose(1, 0, 2)
        # The luck, the residuals and the noise each correlate the spectra as far as they spread them.
        loads = powers.T[..., None] * self._shared[0] + self._shared[1:].sum(axis=0)
        covariance = loads @ loads.mT + self._noise
        spread = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        return log_densities, scores, np.linalg.cholesky(covariance / spread[:, None] / spread[..., None])

    def _tabulate(self, index: int, n_fields: int) -> tuple[Array, Array, Array]:
        """ln of the median field's power; and there, the measured power's log density and its score."""
        measured, error, transfer = self._measured[index], self._errors[index], self._transfers[index]
        centres, widths, weights = np.zeros(1), np.array([error]), np.ones(1)
        if self._residuals:
            centres, widths, weights = as_gaussians(self._residuals[index], error * transfer)
            centres, widths = centres / transfer, widths / transfer
        step, kernel = _luck_kernel(self._lucks[index], n_fields)
        reach = kernel.size // 4
        ln_powers = np.log(abs(measured) + error) + step * np.arange(-reach, reach + 1)
        edges = np.exp(np.append(ln_powers - step / 2, ln_powers[-1] + step / 2))
        # First for each power that this very field could have. Tails are each taken from their own side,
        # so that a small chance is not lost in the rounding of 1.
        pulls = (measured - edges[:, None] - centres) / widths
        tails = ndtr(-np.abs(pulls))
        within = np.where(
            np.diff(pulls > 0, axis=0), 1 - tails[1:] - tails[:-1], np.abs(np.diff(tails, axis=0))
        )
        below = np.where(pulls > 0, 1 - tails, tails) @ weights
        in_field = within @ weights / np.diff(edges), (below[1:] + below[:-1]) / 2
        # Luck that takes the power below the first cell leaves it as good as zero.
        fainter = np.append(0, np.cumsum(kernel))[2 * reach :: -1]
        density, below = (np.correlate(kernel, each, "valid")[::-1] + each[0] * fainter for each in in_field)
        scores = ndtri(below.clip(*ndtr(_MOST_SCORE * _ONE_SIGMA)))
        return ln_powers, np.log(np.maximum(density, 1e-300)), scores


def _luck_kernel(law: Law, n_fields: int) -> tuple[float, Array]:
    """A step in ln power, and the chance of each number of steps from the median field, centred on 0."""
    ln_luck = np.log(law.value(_LUCK_SCORES) / law.value(np.zeros(1)))
    width = max(float(np.ptp(np.interp(_ONE_SIGMA, _LUCK_SCORES, ln_luck))) / 2, _LN_STEPS[0])
    step = float(np.clip(width / _STEPS_IN_WIDTH, *_LN_STEPS))
    reach = 2 * int(_E_FOLDS / step)
    edges = step * (np.arange(-reach, reach + 2) - 0.5)
    chances = np.diff(ndtr(np.interp(edges, ln_luck, _LUCK_SCORES)))
    # So few fields give a lumpy density, and lumps multiply over spectra. Silverman's rule smooths them.
    chances = gaussian_filter1d(chances, 0.9 * n_fields**-0.2 * width / step, mode="constant")
    return step, chances + _OUTLIERS * step / width / (1 + (edges[1:] / width) ** 2) ** 2
