"""What the cleaning and the instrument keep of each (k_perp, k_par), from mock signal added to the data."""

from collections.abc import Sequence

import numpy as np

from faintline.cleaning import Cleaning
from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError
from faintline.core.progress import Report
from faintline.pipeline.cleaned import CleanedData
from faintline.pipeline.injection import Injection
from faintline.pipeline.injection_3d import MockLine, moments_of
from faintline.pipeline.trials_3d import Powers, Trial, run_trial
from faintline.pipeline.volumes import FieldModes, LineBox, Pair, Volume
from faintline.spectra import Transfer

_POOLED_MODES = 200
_ROUNDS = 3
_LEAST_RESPONSE = 0.4  # of a mode's amplitude; below, its power is mostly what leaks from others
_LEAST_SEEN = 0.02  # of a mode's power, after the cleaning, the response and the filter
# arPLS keeps nearly all of a bright line, and less of a faint one. Where it keeps this much of a faint one's
# amplitude, the transfer hardly depends on how bright the sky's sources are, which no mock can know.
_LEAST_BY_ARPLS = 0.9
LEAST_LAM = 100.0
"""A softer arPLS leaves corrected spectra up to 6% low, and this one about 2%."""


def check_correctable(cleaning: Cleaning) -> None:
    """Refuse a `cleaning` whose loss no injection can measure."""
    if cleaning.method == "pca":
        raise InputError(
            "3D spectra cannot be corrected for PCA: its components turn towards the sky's own brightest "
            'lines, and take more of them than of any mock. Use the method "polynomial" or "arpls"'
        )
    if cleaning.lam is not None and cleaning.lam < LEAST_LAM:
        raise InputError(
            f"3D spectra cannot be corrected for arPLS with lam = {cleaning.lam:g}: what it takes depends "
            f"too much on how bright the sky's sources are. Use {LEAST_LAM:g} or more, or leave lam out"
        )


def transfers_of(
    data: CleanedData,
    volumes: Sequence[Volume],
    modes: Sequence[FieldModes],
    injection: Injection,
    min_transfer: float,
    report: Report,
) -> list[dict[Pair, Transfer]]:
    """For each of the `volumes`, whose data have these `modes`, the transfer of each pair that has a line.

    A first mock, white and faint, shows which modes survive. The data's spectrum in those gives the others
    their shape.
    """
    method = data.steps.cleaning.method
    count = injection.fields(data.steps.geometry.select(volumes[0].first.channels))

    def trial(number: int, mocks: Sequence[MockLine]) -> list[Trial]:
        report(f"Cleaning again with each of {count + 1} mock signals added", number / (count + 1))
        return run_trial(data, volumes, mocks, injection, number, count)

    moments = [moments_of(data.maps, volume.first) for volume in volumes]
    faint, mocks = trial(0, [MockLine.faint(variance) for variance, _ in moments]), []
    for volume, own, rough, (variance, third) in zip(volumes, modes, faint, moments, strict=True):
        name, line = next(iter(volume.lines.items()))
        amplitude = _pooled(volume, [rough[name, volume.tracer]])[0]
        kept = _surviving(data, volume, line, amplitude, amplitude, min_transfer)
        transfer = Transfer([amplitude * _response(data, volume, line) * kept], floor=_LEAST_SEEN)
        spectrum = volume.monopole(own[name][0], own[name][-1], transfer)
        # Only arPLS tells a few bright sources from many faint ones.
        mocks.append(MockLine.like(spectrum, line.box, variance, third if method == "arpls" else 0.0))
    trials = zip(*(trial(number + 1, mocks) for number in range(count)), strict=True)
    return [_transfers(data, *each, min_transfer) for each in zip(volumes, faint, trials, strict=True)]


def _transfers(
    data: CleanedData, volume: Volume, faint: Trial, trials: Sequence[Trial], min_transfer: float
) -> dict[Pair, Transfer]:
    draws = {pair: _pooled(volume, [trial[pair] for trial in trials]) for pair in faint}
    kept, used = {}, {}
    for name, line in volume.lines.items():
        pair = name, volume.tracer
        amplitudes = draws[pair].mean(axis=0), _pooled(volume, [faint[pair]])[0]
        kept[name] = used[pair] = _surviving(data, volume, line, *amplitudes, min_transfer)
    used |= {(a, b): kept[a] & kept[b] for a, b in volume.line_pairs}
    return {pair: Transfer(draws[pair] * used[pair], floor=_LEAST_SEEN) for pair in draws}


def _response(data: CleanedData, volume: Volume, line: LineBox) -> Array:
    """The share of each cell's amplitude that the spectral response and the map-maker's filter keep."""
    estimator, effects = volume.estimator, data.effects
    per_arcmin = estimator.k_perp * line.box.scale / (2 * np.pi * data.steps.geometry.pixel_arcsec / 60)
    return np.outer(effects.filtered(per_arcmin), effects.kept(estimator.k_par * np.median(line.box.depth)))


def _surviving(
    data: CleanedData, volume: Volume, line: LineBox, amplitude: Array, faint: Array, least: float
) -> Flags:
    """The cells that are used, given the share of their `amplitude` that is left, and of a `faint` line's."""
    response, counts = _response(data, volume, line), volume.estimator.counts
    seen = volume.kept & (response > _LEAST_RESPONSE) & (counts > 0)
    kept = seen & (amplitude > least * response)
    if data.steps.cleaning.method == "arpls":  # a faint line's loss depends on k_par alone
        left, whole = (np.sum(each * counts * seen, axis=0) for each in (faint, response))
        kept &= left > _LEAST_BY_ARPLS * whole
    if not kept.any():
        raise InputError(
            f"the cleaning ({data.steps.cleaning}) and k_par_min leave no mode of {line.line} at "
            f"z = {line.box.z:.3g}; use a wider band, a larger lam or a lower degree"
        )
    return kept


def _pooled(volume: Volume, trials: Sequence[Powers]) -> Array:
    """Each mock's transfer, shaped (mock, ring, k_par).

    Single cells have too few modes for their own. So it is a function of k_par for each octave of k_perp,
    times a factor for each ring, and the two are fitted in turn.
    """
    counts = volume.estimator.counts * volume.kept
    true, found = np.nan_to_num(np.swapaxes(trials, 0, 1)) * counts
    in_octave = _octaves(volume.estimator.k_perp, counts.max(axis=1) * len(trials))
    mean_true, mean_found, by_ring = true.mean(axis=0), found.mean(axis=0), np.ones((len(counts), 1))

    def by_k_par(power: Array) -> Array:
        return _ratio(in_octave @ power, in_octave @ (by_ring * mean_true))

    for _ in range(_ROUNDS):
        by_ring = _ratio(mean_found.sum(axis=1), (by_k_par(mean_found) * mean_true).sum(axis=1))[:, None]
    mean = by_ring * by_k_par(mean_found)
    return mean + by_ring * by_k_par(found - mean * true)


def _octaves(k_perp: Array, modes: Array) -> Array:
    """A matrix that is 1 where two rings share an octave. One with few `modes` runs on into the next."""
    group, start = np.zeros(k_perp.size, int), 0
    for ring in range(1, k_perp.size):
        enough = min(modes[start:ring].sum(), modes[ring:].sum()) >= _POOLED_MODES
        if enough and k_perp[ring] >= 2 * k_perp[start]:
            start = ring
        group[ring] = start
    return np.equal.outer(group, group).astype(float)


def _ratio(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.zeros(np.broadcast(part, whole).shape), where=whole > 0)
