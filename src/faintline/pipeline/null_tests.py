"""3D spectra that hold no sky, and so must be zero within their errors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add

import numpy as np
from scipy.stats import chi2

from faintline.core.arrays import Array
from faintline.core.display import described
from faintline.pipeline.volumes import FieldModes, Pair, Volume
from faintline.records.power_spectra import Multipoles
from faintline.spectra import BoxModes, Transfer

FALSE_ALARMS = 0.01
"""The chance that sound data fail any of their null tests."""


@dataclass(frozen=True, eq=False)
class NullTest:
    """The monopole `spectrum` of the combination called `name`, after a fit of so many `fitted` numbers."""

    name: str
    spectrum: Multipoles
    fitted: int = 0

    def __repr__(self) -> str:
        return described(self, name=self.name, pte=self.pte)

    @cached_property
    def chi2(self) -> float:
        """That of the spectrum about zero."""
        pulls = self.spectrum.value / np.sqrt(self.spectrum.variance)
        return float(pulls @ np.linalg.solve(_correlation(self.spectrum), pulls))

    @property
    def dof(self) -> int:
        """Its degrees of freedom."""
        return self.spectrum.value.size - self.fitted

    @property
    def pte(self) -> float:
        """The probability that chance alone exceeds this chi^2."""
        return float(chi2.sf(self.chi2, self.dof))


def failures(tests: Sequence[NullTest]) -> list[NullTest]:
    """The `tests` that fail, given how many were made."""
    return [test for test in tests if test.pte < FALSE_ALARMS / len(tests)]


def null_tests(
    volume: Volume, modes: FieldModes, transfers: Mapping[Pair, Transfer], rng: np.random.Generator
) -> Iterator[NullTest]:
    """All that the `modes` of one `volume` allow. They are scaled by the spectra's own `transfers`."""
    shuffled = None
    if volume.galaxies:
        shuffled = volume.estimator.transform(volume.tracer, volume.galaxies.shuffled(rng).overdensity)
    for name in volume.lines:
        splits, label = modes[name], "" if name == "map" else f"{name}: "
        if len(splits) > 1:
            yield from _of_splits(volume, splits, transfers[name, name], label)
        if shuffled is not None:
            null = partial(_null, volume, transfers[name, volume.tracer])
            for i in range(1, len(splits)):
                difference = (splits[i - 1] - splits[i]) * 0.5
                yield NullTest(
                    f"{label}({i} - {i + 1}) x galaxies", null(difference, modes[volume.tracer][0])
                )
            yield NullTest(f"{label}cube x shuffled galaxies", null(_mean(splits), shuffled))


def _of_splits(
    volume: Volume, splits: Sequence[BoxModes], transfer: Transfer, label: str
) -> Iterator[NullTest]:
    null, count = partial(_null, volume, transfer), len(splits)
    if count > 2:
        for i in range(1, count):
            difference, others = (splits[i - 1] - splits[i]) * 0.5, [*splits[: i - 1], *splits[i + 1 :]]
            yield NullTest(f"{label}({i} - {i + 1}) x the other splits", null(difference, _mean(others)))
        if count > 3:
            differences = (splits[0] - splits[1]) * 0.5, (splits[2] - splits[3]) * 0.5
            yield NullTest(f"{label}(1 - 2) x (3 - 4)", null(*differences))
        return
    # Splits of unequal depth are sound, and leave a multiple of the noise's own spectrum, from -1 to 1.
    difference, mean = (splits[0] - splits[1]) * 0.5, _mean(splits)
    raw, noise = null(difference, mean), null(difference, difference).value
    if noise.size > 1 and noise.all():
        sigma = np.sqrt(raw.variance)
        weights = np.linalg.solve(_correlation(raw), noise / sigma) / sigma
        imbalance = float(np.clip(weights @ raw.value / (weights @ noise), -1, 1))
        yield NullTest(f"{label}(1 - 2) x (1 + 2)", null(difference, mean - difference * imbalance), fitted=1)


def _null(volume: Volume, transfer: Transfer, first: BoxModes, second: BoxModes) -> Multipoles:
    return volume.monopole(first, second, transfer)


def _mean(splits: Sequence[BoxModes]) -> BoxModes:
    return reduce(add, splits) * (1 / len(splits))


def _correlation(spectrum: Multipoles) -> Array:
    sigma = np.sqrt(spectrum.variance)
    return spectrum.matrix / np.outer(sigma, sigma)
