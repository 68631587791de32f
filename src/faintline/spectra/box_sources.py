"""The covariance that the Poisson noise of bright sources adds to a box's spectra.

It is the fourth cumulant of the maps, filtered to bring out point sources. Let y be the mean of a field's
splits, and z a difference of them with as much noise. Any power of y + iz has the mean of the signal's alone.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from scipy import fft

from faintline.core.arrays import Array
from faintline.spectra.box import BoxField
from faintline.spectra.box_grid import BoxGrid, BoxModes
from faintline.spectra.box_rows import Pair, Rows


class BrightSources:
    """Those of the `fields` on a `grid`."""

    def __init__(self, grid: BoxGrid, fields: Mapping[str, BoxField]) -> None:
        self._grid, self._fields = grid, fields
        # So few points still sum a fourth power exactly.
        reach = (int(np.abs(each).max()) for each in (grid.y, grid.x))
        self._shape = tuple(
            min(side, fft.next_fast_len(4 * most + 1, real=True))
            for side, most in zip(grid.box.shape, reach, strict=True)
        )
        self._channels = {name: field.box.facing(grid.box) for name, field in fields.items()}
        self._filters, self._profiles = {}, {}
        for name, field in fields.items():
            beam = np.exp(-np.mean(field.beam**2) * (grid.k * grid.box.scale) ** 2 / 2)
            self._filters[name] = beam * grid.k / (beam * grid.k).sum()  # the rise with k drops clustering
            self._profiles[name] = grid.to_map(self._filters[name] * beam + 0j, self._shape)
        self._spreads: dict[Pair, Any] = {}
        self._powers: dict[Pair, float] = {}

    def covariance(self, rows: Sequence[Rows], splits: Mapping[str, Sequence[BoxModes]]) -> Array:
        """That of all `rows`, from the `splits` of each field."""
        cumulants = self._cumulants([each.pair for each in rows], splits)
        per_power = [each.of_constant / self._power_of_unit(each) for each in rows]
        numbered = list(enumerate(per_power))
        return np.block([[np.outer(x, y) * cumulants[i, j] for j, y in numbered] for i, x in numbered])

    def _cumulants(self, pairs: Sequence[Pair], splits: Mapping[str, Sequence[BoxModes]]) -> Array:
        """For each two `pairs`, the sum over sources of the product of their weighted light in the four."""
        cumulants, sizes = np.zeros((len(pairs), len(pairs))), np.zeros(len(pairs))
        for channel in range(self._grid.box.position.size):
            maps = {name: self._map(own, channel) for name, own in splits.items()}
            if any(each.any() for each in maps.values()):
                cumulants += self._in_channel(pairs, maps, channel)
                sizes += [np.linalg.norm(maps[a]) * np.linalg.norm(maps[b]) for a, b in pairs]
        for (i, first), (j, second) in product(enumerate(pairs), repeat=2):
            cumulants[i, j] /= np.prod([self._profiles[name] for name in first + second], axis=0).sum()
        # Noise can make the estimate negative, which a variance cannot be.
        units = np.outer(sizes, sizes)
        values, vectors = np.linalg.eigh(cumulants / units, UPLO="U")
        return vectors * np.maximum(values, 0) @ vectors.T * units

    def _in_channel(self, pairs: Sequence[Pair], maps: Mapping[str, Any], channel: int) -> Array:
        """The upper triangle of the `maps`' fourth moments, less what Gaussian fields would have."""
        squares = {(a, b): maps[a] * maps[b] for a, b in product(maps, repeat=2)}
        sums = {pair: square.sum() for pair, square in squares.items()}
        excess = np.zeros((len(pairs), len(pairs)))
        for (i, (a, b)), (j, (c, d)) in combinations_with_replacement(enumerate(pairs), 2):
            gaussian = sum(
                sums[x] * sums[y] * (self._spread(x)[channel] @ self._spread(y)[channel])
                for x, y in (((a, b), (c, d)), ((a, c), (b, d)), ((a, d), (b, c)))
            )
            moment = squares[a, b] @ squares[c, d]
            excess[i, j] = (moment - gaussian).real * self._per_source((a, b, c, d), channel)
        return excess

    def _map(self, splits: Sequence[BoxModes], channel: int) -> Any:
        """y + iz, flattened."""
        name, count = splits[0].field, len(splits)
        modes = (
            np.array([each.across[self._channels[name][channel]] for each in splits]) * self._filters[name]
        )
        image = self._grid.to_map(modes.mean(axis=0), self._shape).ravel()
        if count == 1:
            return image
        signs = (-1.0) ** np.arange(count)
        signs = (signs - signs.mean()) / (count * signs.std())
        return image + 1j * self._grid.to_map(signs @ modes, self._shape).ravel()

    def _spread(self, pair: Pair) -> Any:
        """The share of each channel's filtered Gaussian variance that is at each point."""
        if (pair := (min(pair), max(pair))) not in self._spreads:
            box, (a, b) = self._grid.box, (self._fields[name] for name in pair)
            # Galaxies have no splits, so their noise stays in their map.
            is_noise = a is b and a.galaxies
            cube = a.weights_on(box, a.noise_map) if is_noise else a.weights_on(box) * b.weights_on(box)
            kernel = fft.rfft2(self._profiles[pair[0]] * self._profiles[pair[1]]).real.astype(np.float32)
            down = np.fft.fftfreq(self._shape[0], 1 / self._shape[0]).round().astype(int)
            spreads: list[Any] = []
            for channel, image in enumerate(cube):
                if channel and np.array_equal(image, cube[channel - 1]):
                    spreads.append(spreads[-1])
                    continue
                modes = fft.fft(fft.rfft(image)[:, : kernel.shape[1]], axis=0)[down]
                spread = fft.irfft2(modes * kernel / kernel[0, 0], self._shape).ravel()
                spreads.append(spread / (spread.sum() or 1))
            self._spreads[pair] = spreads
        return self._spreads[pair]

    def _per_source(self, names: Sequence[str], channel: int) -> float:
        """The sources of a channel over those that lie in the matching channel of all four fields."""
        boxes = [(self._fields[name].box, self._channels[name][channel]) for name in names]
        near, far = np.transpose([[end[own] for end in box.ends] for box, own in boxes])
        common = far.min() - near.max()
        return self._grid.box.depth[channel] / common if common > 0.1 * (far - near).min() else 0.0

    def _power_of_unit(self, rows: Rows) -> float:
        """The sum of the product of the two weighted and cleaned cubes, for a flat spectrum of 1."""
        box, (a, b) = self._grid.box, (self._fields[name] for name in rows.pair)
        if rows.pair not in self._powers:
            weights = np.einsum("cyx,cyx->c", a.weights_on(box), b.weights_on(box), dtype=float)
            depths = np.prod(
                [self._fields[name].box.depth[self._channels[name]] for name in rows.pair], axis=0
            )
            self._powers[rows.pair] = weights @ (box.depth / depths / box.pixel**2)
        return self._powers[rows.pair] * np.average(rows.left, weights=self._grid.counts)
