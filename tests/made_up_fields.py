"""Priors and masked spectra of made-up fields, whose every distribution is known."""

import numpy as np

import faintline
from faintline.calibration import Estimator, Recipe
from faintline.likelihoods.masked_errors import noise_power
from faintline.pipeline.cubes import field_name
from faintline.records.cubes import Geometry
from faintline.records.empirical import EmpiricalPrior
from faintline.records.measurements import Bandpowers, Windows
from faintline.records.recipes import Stack
from faintline.records.residuals import Spectrum
from faintline.spectra import ELL_PER_K

RECIPE = Recipe(Geometry.regular((360, 360)), estimator=Estimator(k_edges=[0.1, 0.3, 0.5, 0.8, 1.1]))
GRID, TRANSFER, STACK = RECIPE.grid, 0.9, 2000.0
K, MODES = GRID.centres[GRID.reported], GRID.counts[GRID.reported] / 1.2**2
WEIGHTS = MODES / MODES.sum()


class Sample:
    """Channels with a residual of 0.01 Jy^2/sr, lognormal by 0.3, times the square of the stack over 2000."""

    def __init__(self, nu_GHz, rms):
        self.nu_GHz, self.rms = nu_GHz, rms
        self.channels = [RECIPE.geometry.channel(nu) for nu in nu_GHz]
        beams = RECIPE.geometry.beam_fwhm_arcsec[self.channels]
        self.noise = np.array([noise_power(K, rms, 5, beam) for beam in beams])

    def prior(self, fields=300):
        rng, shape = np.random.default_rng(1), (len(self.nu_GHz), fields)
        stacks, seen = STACK * rng.lognormal(0, 0.3, fields), rng.lognormal(-4, 1, shape)
        whole, ones = seen * rng.lognormal(0, 0.2, shape), np.ones(self.noise.shape)
        tables = {"residual": 0.01 * (stacks / STACK) ** 2 * rng.lognormal(0, 0.3, shape), "offset": 0 * ones}
        tables |= {"residual_shape": ones, "transfer_shape": ones, "signal": TRANSFER * seen, "seen": seen}
        tables["ripple"] = 0 * ones
        tables |= {"whole": whole, "usual": whole, "errors": (0.01 + self.noise) * np.sqrt(2 / MODES)}
        spectra = [Spectrum((field_name(nu),) * 2, (float(nu),) * 2) for nu in self.nu_GHz]
        settings = RECIPE.stored(dict.fromkeys(self.channels, (0.0, 1.2 * self.rms))).table()
        return EmpiricalPrior(settings, WEIGHTS, spectra, tables, stacks, 1.0, faintline.__version__)

    def data(self, rng, line, stack=STACK):
        """Each bin's power is a chi-squared, and its error follows from it, as a measurement's does."""
        residual = 0.01 * (stack / STACK) ** 2 * rng.lognormal(0, 0.3, (len(self.nu_GHz), 1))
        sky = TRANSFER * line + residual
        # The sky's own sample variance is no part of the error of the power that this very area has.
        freedom = MODES / (1 - ((TRANSFER * line) ** 2 + residual**2) / (sky + self.noise) ** 2)
        total = (sky + self.noise) * rng.chisquare(freedom) / freedom
        names = np.repeat([field_name(nu) for nu in self.nu_GHz], K.size)
        recipe = RECIPE.stored(dict.fromkeys(self.channels, self.rms), stack=Stack(stack, 0.01 * STACK))
        return Bandpowers(
            field1=names,
            field2=names,
            ell=np.tile(ELL_PER_K * K, len(self.nu_GHz)),
            value=(total - self.noise).ravel(),
            covariance=np.diag((2 * total**2 / MODES).ravel()),
            windows=Windows(ELL_PER_K * K, np.tile(np.eye(K.size), (len(self.nu_GHz), 1))),
            synthetic=True,
            metadata=recipe.metadata(),
        )
