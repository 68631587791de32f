"""3D spectra that hold no sky, and so must be zero within their errors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np
from scipy.stats import chi2

from faintline.core.arrays import Array
from faintline.core.display import described
from faintline.pipeline.galaxy_grids import GriddedGalaxies
from faintline.pipeline.volumes import FieldModes, Pair, Volume
from faintline.records.power_spectra import Multipoles
from faintline.spectra import BoxModes, Transfer

FALSE_ALARMS = 0.01
"""The chance that sound data fail any of their null tests."""

_MOST_SHUFFLES, _MOST_SHUFFLED_GALAXIES = 256, 2_000_000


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

    @property
    def failure(self) -> str:
        """What the measurement, and any fit of it, says if this test fails."""
        return (
            f"The data failed the null test '{self.name}': chi^2 = {self.chi2:.1f} for {self.dof} degrees of "
            f"freedom, PTE {self.pte:.2g}. They hold a systematic error that no fit allows for."
        )


def least_pte(count: int) -> float:
    """The PTE below which one of `count` tests fails."""
    return FALSE_ALARMS / count


def failures(tests: Sequence[NullTest]) -> list[NullTest]:
    """The `tests` that fail, given how many were made."""
    return [test for test in tests if test.pte < least_pte(len(tests))]


def null_tests(
    volume: Volume, modes: FieldModes, transfers: Mapping[Pair, Transfer], rng: np.random.Generator
) -> Iterator[NullTest]:
    """All that the `modes` of one `volume` allow. They are scaled by the spectra's own `transfers`."""
    shuffled = None
    if volume.galaxies:
        shuffled = volume.estimator.transform(volume.tracer, _shuffled(volume.galaxies, rng).overdensity)
    for name in volume.lines:
        splits = modes[name]
        tests: list[NullTest] = []
        if len(splits) == 2:
            tests += _of_two_splits(volume, splits, transfers[name, name])
        elif len(splits) > 2:
            tests += _of_many_splits(volume, splits, transfers[name, name])
        if shuffled:
            galaxies, transfer = modes[volume.tracer][0], transfers[name, volume.tracer]
            for i in range(1, len(splits)):
                spectrum = volume.monopole(_difference(splits, i), galaxies, transfer)
                tests.append(NullTest(f"({i} - {i + 1}) x galaxies", spectrum))
            spectrum = volume.monopole(_mean(splits), shuffled, transfer)
            tests.append(NullTest("cube x shuffled galaxies", spectrum))
        yield from (test if name == "map" else replace(test, name=f"{name}: {test.name}") for test in tests)


def _shuffled(galaxies: GriddedGalaxies, rng: np.random.Generator) -> GriddedGalaxies:
    """The mean of many shuffles, up to a galaxy a voxel.

    One sparse shuffle now and then puts a galaxy on a bright source, which no chi^2 allows for.
    """
    total = min(galaxies.weights.size, _MOST_SHUFFLED_GALAXIES)
    times = int(np.clip(total // galaxies.count, 1, _MOST_SHUFFLES))
    voxels, weights = np.tile(galaxies.voxels, times), np.tile(galaxies.galaxy_weights / times, times)
    return replace(galaxies, voxels=voxels, galaxy_weights=weights).shuffled(rng)


def _of_two_splits(volume: Volume, splits: Sequence[BoxModes], transfer: Transfer) -> Iterator[NullTest]:
    """Splits of unequal depth are sound. They leave a multiple of the noise's spectrum, which is fitted."""
    difference, mean = _difference(splits, 1), _mean(splits)
    raw = volume.monopole(difference, mean, transfer)
    noise = volume.monopole(difference, difference, transfer).value
    if noise.size > 1 and noise.all():
        sigma = np.sqrt(raw.variance)
        weights = np.linalg.solve(_correlation(raw), noise / sigma) / sigma
        # It is 1 or -1 if all the noise is in one split.
        imbalance = float(np.clip(weights @ raw.value / (weights @ noise), -1, 1))
        spectrum = volume.monopole(difference, mean - difference * imbalance, transfer)
        yield NullTest("(1 - 2) x (1 + 2)", spectrum, fitted=1)


def _of_many_splits(volume: Volume, splits: Sequence[BoxModes], transfer: Transfer) -> Iterator[NullTest]:
    for i in range(1, len(splits)):
        others = _mean([*splits[: i - 1], *splits[i + 1 :]])
        spectrum = volume.monopole(_difference(splits, i), others, transfer)
        yield NullTest(f"({i} - {i + 1}) x the other splits", spectrum)
    if len(splits) > 3:
        spectrum = volume.monopole(_difference(splits, 1), _difference(splits, 3), transfer)
        yield NullTest("(1 - 2) x (3 - 4)", spectrum)


def _difference(splits: Sequence[BoxModes], number: int) -> BoxModes:
    """Half of the split of this `number`, from 1, less the next."""
    return (splits[number - 1] - splits[number]) * 0.5


def _mean(splits: Sequence[BoxModes]) -> BoxModes:
    return reduce(add, splits) * (1 / len(splits))


def _correlation(spectrum: Multipoles) -> Array:
    sigma = np.sqrt(spectrum.variance)
    return spectrum.matrix / np.outer(sigma, sigma)
