"""The signal-to-noise of a survey's P(k) in each bin, or the noise that a detection would need."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from scipy.optimize import brentq

from faintline.core.arrays import Array, Indices
from faintline.core.display import Shown, described
from faintline.forecast.boxes import GalaxySample
from faintline.forecast.cell_spectra import CellSpectra, despite
from faintline.forecast.spectrometers import Spectrometer, mapped_area
from faintline.likelihoods import Power3DLikelihood
from faintline.records.power_spectra import PowerCells
from faintline.theory import LineCube, Sky
from faintline.theory.tracers_3d import cube_window, redshift_window, rest_frequency

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.table import Table
    from rich.text import Text

_LOG10_NOISE_RANGE = (-8, 14)  # Jy^2/sr in 1 GHz: from far below any line to far above any instrument


class _Settings(Protocol):
    @property
    def k_edges(self) -> Sequence[float]: ...
    @property
    def fields(self) -> Mapping[str, GalaxySample]: ...
    @property
    def area_deg2(self) -> float: ...
    @property
    def unit(self) -> str: ...
    @property
    def detection(self) -> float: ...


@dataclass(frozen=True, eq=False)
class Volume:
    """The `spectra` of one box, and the `pairs` of its fields that are fitted.

    `trial_noise` stands in for that of the cubes that have none, in Jy^2/sr for a channel of 1 GHz.
    """

    spectra: CellSpectra
    pairs: Indices
    halves: bool
    trial_noise: float = math.nan

    def noise(self) -> Array:
        """The instrument's noise in each field, in (Jy/sr)^2 Mpc^3."""
        box = self.spectra.box
        levels = [self.trial_noise if cube.noise_1GHz is None else cube.noise_1GHz for cube in box.cubes]
        return np.pad([*map(box.power_of_noise, box.cubes, levels)], (0, len(box.galaxies)))

    def whitened(self, rows: Array, pairs: Indices) -> tuple[Array, Array]:
        return self.spectra.whitened(rows, pairs, self.noise(), halves=self.halves)

    def whiten(self, columns: Array) -> Array:
        """The `Whitener` of the fitted spectra, whose rows run through the pairs within each cell."""
        return despite(*self.whitened(columns.reshape(-1, len(self.pairs), columns.shape[-1]), self.pairs))

    def likelihood(
        self, sky: Sky, unit: str, sigma_z: Mapping[str, float], *, rsd: bool
    ) -> Power3DLikelihood:
        """That of the fitted spectra as noiseless data in `unit`. The cubes are fields of `sky`."""
        spectra, cells = self.spectra, self.spectra.cells
        self.squared(self.pairs)  # it says why a covariance is not positive definite
        names = np.array(spectra.box.fields)[self.pairs]
        sizes = np.tile(
            [sky.unit_size(a, unit) * sky.unit_size(b, unit) for a, b in names.tolist()], cells.k.size
        )
        covariance = spectra.covariance(self.pairs, self.noise(), halves=self.halves)
        first, second = np.tile(names.T, cells.k.size)
        data = PowerCells(
            field1=first,
            field2=second,
            k_perp=cells.k_perp.repeat(len(names)),
            k_par=cells.k_par.repeat(len(names)),
            value=spectra.total[:, self.pairs[:, 0], self.pairs[:, 1]].ravel() / sizes,
            covariance=covariance / (sizes**2 if covariance.ndim == 1 else np.outer(sizes, sizes)),
            unit=unit,
            synthetic=True,
        )
        return Power3DLikelihood(
            data, None, {name: x for name, x in sigma_z.items() if x and name in names}, rsd
        )

    @property
    def line_pairs(self) -> Indices:
        """The fitted pairs that have a cube, which comes first."""
        return self.pairs[self.pairs[:, 0] < len(self.spectra.box.cubes)]

    def squared(self, pairs: Indices) -> float:
        """The square of the signal-to-noise of these `pairs` together."""
        if not pairs.size:
            return 0.0
        signal = self.spectra.signal[:, pairs[:, 0], pairs[:, 1], None]
        return float(np.sum(despite(*self.whitened(signal, pairs)) ** 2))


@dataclass(frozen=True, eq=False, repr=False)
class SpectrumForecast:
    """The spectrum of the `fields` at `z`, in those bins from `k_min` to `k_max` that have `modes`.

    `k` is their mean, in 1/Mpc. `power` is the line's, in `unit`, with the beam and channels divided out and
    each mode weighted by how well it is measured. `error` is its own, `signal_to_noise` their ratio, and
    `total` that of all bins. `noise` has the cubes' noise powers. The last four are None if one is not known.
    """

    fields: tuple[str, str]
    z: float
    unit: str
    k_min: Array
    k_max: Array
    k: Array
    modes: Array
    power: Array
    error: Array | None = None
    signal_to_noise: Array | None = None
    total: float | None = None
    noise: Mapping[str, float] | None = None

    def __repr__(self) -> str:
        return described(self, fields=self.fields, z=self.z, total=self.total)


@dataclass(frozen=True, eq=False)
class Detection(Shown):
    """The `spectra` of a survey that hold a line, by name, and the `total` signal-to-noise of them all.

    If a spectrometer has no noise, `total` is None and `needed` says what a detection takes: its
    "signal_to_noise", the "noise_1GHz" in Jy^2/sr, and the "NEI_Jy_sr" of each spectrometer that has
    detectors and hours. The noise is None if even the signal-to-noise "without_noise" is too low.
    """

    spectra: Mapping[str, SpectrumForecast]
    total: float | None
    needed: Mapping[str, Any] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """The figures that forecast.json has under "power"."""
        spectra = {name: asdict(spectrum) for name, spectrum in self.spectra.items()}
        return {"signal_to_noise": self.total, "needed": dict(self.needed) or None, "spectra": spectra}

    def plot(self) -> "Figure":
        """Each spectrum with its errors, and the signal-to-noise by k."""
        from faintline.plots.power_forecast import power_figure

        return power_figure(self.summary())

    def __repr__(self) -> str:
        return described(self, spectra=list(self.spectra), total=self.total)

    def _shown(self) -> "Iterable[Table | Text]":
        from faintline.plots.summary_tables import power_summary

        return power_summary(self.summary())


def detect(
    sky: Sky, volumes: Sequence[Volume], spectrometers: Mapping[str, Spectrometer], settings: _Settings
) -> Detection:
    """From the `volumes` of a survey, whose cubes are fields of `sky`."""
    unknown = {name: each for name, each in spectrometers.items() if not each.has_noise}
    needed = _needed(volumes, unknown, settings) if unknown else {}
    spectra = {}
    for volume in volumes:
        if unknown:  # its modes are weighted as they would be in that detection
            volume = replace(volume, trial_noise=needed["noise_1GHz"] or 10.0 ** _LOG10_NOISE_RANGE[0])
        for pair in volume.line_pairs:
            found = _spectrum(sky, volume, pair, settings)
            if unknown:
                found = replace(found, error=None, signal_to_noise=None, total=None, noise=None)
            spectra[" x ".join(dict.fromkeys(found.fields))] = found
    return Detection(spectra, None if unknown else _total(volumes), needed)


def _total(volumes: Iterable[Volume]) -> float:
    return math.sqrt(sum(volume.squared(volume.line_pairs) for volume in volumes))


def _needed(
    volumes: Sequence[Volume], spectrometers: Mapping[str, Spectrometer], settings: _Settings
) -> dict[str, Any]:
    """One noise for all these `spectrometers`, at which the whole survey just makes a detection."""

    def excess(log10_noise: float) -> float:
        return _total(replace(each, trial_noise=10**log10_noise) for each in volumes) - settings.detection

    best, worst = map(excess, _LOG10_NOISE_RANGE)
    noise = 10 ** brentq(excess, *_LOG10_NOISE_RANGE, xtol=1e-5) if best > 0 > worst else None
    levels = {
        name: each.level_for(noise, mapped_area(each, settings.area_deg2))
        for name, each in spectrometers.items()
        if noise and each.sensitivity
    }
    return {
        "signal_to_noise": settings.detection,
        "noise_1GHz": noise,
        "NEI_Jy_sr": levels,
        "without_noise": best + settings.detection,
    }


def _spectrum(sky: Sky, volume: Volume, pair: Indices, settings: _Settings) -> SpectrumForecast:
    box, cells, edges = volume.spectra.box, volume.spectra.cells, np.asarray(settings.k_edges, dtype=float)
    first, second = (box.fields[index] for index in pair)
    window = np.ones(cells.count.size)
    for name in (first, second):
        if isinstance(cube := sky[name], LineCube):
            window *= cube_window(cube, rest_frequency(sky, cube), sky.cosmology, cells.k_perp, cells.k_par)
        else:
            window *= redshift_window(settings.fields[name].sigma_z, box.z, sky.cosmology, cells.k_par)
    signal = volume.spectra.signal[:, pair[0], pair[1]]
    white, scatter = volume.whitened(np.column_stack([signal, window])[:, None], pair[None])
    bins = np.unique(cells.bin)
    # Each bin's signal-to-noise, and that which a power of 1 would have.
    ratio, unit_ratio = np.transpose(
        [np.linalg.norm(despite(white[cells.bin == n], scatter[cells.bin == n]), axis=0) for n in bins]
    )
    seen = unit_ratio > 0  # the beam can leave nothing at all
    bins, ratio = bins[seen], ratio[seen]
    size = sky.unit_size(first, settings.unit) * sky.unit_size(second, settings.unit)
    error = 1 / (unit_ratio[seen] * size)
    modes, k, signed = (cells.summed(x, edges.size - 1)[bins] for x in (1, cells.k, signal))
    noise = {
        name: float(level) / sky.unit_size(name, settings.unit) ** 2
        for name, level in zip(box.fields, volume.noise(), strict=True)
        if name in (first, second) and name not in box.galaxies
    }
    unit = settings.unit if second in box.galaxies else f"({settings.unit})^2"
    return SpectrumForecast(
        (first, second),
        box.z,
        f"{unit} Mpc^3",
        edges[bins],
        edges[bins + 1],
        k / modes,
        modes,
        np.copysign(ratio * error, signed),
        error,
        ratio,
        math.sqrt(volume.squared(pair[None])),
        noise,
    )
