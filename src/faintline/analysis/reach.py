"""The redshifts that a fit's data single out. Elsewhere a curve follows from the model's form alone.

Data that sum over redshifts single out none: mean levels, the dust's own spectra, a band's total shot power
and a cube's interlopers.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from faintline.analysis.posterior import Posterior
from faintline.core.arrays import Array
from faintline.likelihoods import Likelihood, LinearLikelihood
from faintline.likelihoods.masked import MaskedLineLikelihood
from faintline.likelihoods.power_3d import Power3DLikelihood
from faintline.physics.bands import Band
from faintline.physics.cosmology import Z_MAX
from faintline.records.luminosity_functions import LuminosityFunction
from faintline.records.measurements import Bandpowers, FieldMeasurement, StarFormation, Tomography
from faintline.theory.fields import Galaxies, Intensity, LineCube
from faintline.theory.settings import SkySettings

Span: TypeAlias = tuple[float, float]
_EDGE = 0.1  # a bandpass or an n(z) ends where it falls to this share of its peak
_GAP = 0.01  # in 1 + z; nearer spans are joined


def has_dust(analysis: Posterior) -> bool:
    """Whether the model of any of the data holds the halo model's dust."""
    return any(
        isinstance(each.data, StarFormation)
        or (
            _sees_bands(each)
            and any(isinstance(analysis.sky[n], Intensity) for n in each.data.row_fields.flat)
        )
        for each in analysis.likelihoods.values()
        if not isinstance(each, LinearLikelihood)
    )


def dust_spans(analysis: Posterior, *, with_rates: bool) -> list[Span]:
    """Where bins or galaxies pick out the dust's light; and `with_rates`, where the SFRD is measured."""
    spans = []
    for each in analysis.likelihoods.values():
        if isinstance(each.data, StarFormation):
            spans += [(each.data.z.min(), each.data.z.max())] * with_rates
        elif _sees_bands(each) and not isinstance(each, LinearLikelihood):
            spans += [span for _, span in _selections(analysis.sky, each.data) if span]
    return _joined(spans)


def line_spans(
    sky: SkySettings, likelihoods: Iterable[Likelihood[Any]], nu_GHz: Sequence[float]
) -> list[Span]:
    """Where the data see a line, or a ladder, of these rest frequencies."""
    return _joined(span for each in likelihoods for span in _of_line(sky, each, nu_GHz))


def _sees_bands(likelihood: Likelihood[Any]) -> bool:
    return isinstance(likelihood.data, FieldMeasurement) and not isinstance(
        likelihood, MaskedLineLikelihood | Power3DLikelihood
    )


def _of_line(sky: SkySettings, likelihood: Likelihood[Any], nu_GHz: Sequence[float]) -> Iterator[Span]:
    def is_ours(line: str) -> bool:
        return bool(np.isclose(sky.transitions_of(line)[0][0], nu_GHz).any())

    data = likelihood.data
    if isinstance(likelihood, MaskedLineLikelihood):
        if likelihood.line_model and is_ours(line := likelihood.prior.recipe.line):
            yield from (
                _in_band(sky.transitions[line][0][0], _passed(band)) for band in likelihood.channel_rows.bands
            )
            if likelihood.prior.recipe.in_3d:
                yield from ((z, z) for z in set(data.windows.z.tolist()))
    elif isinstance(likelihood, Power3DLikelihood):
        cubes = (sky[name] for name in np.unique(likelihood.data.row_fields))
        yield from ((cube.z, cube.z) for cube in cubes if isinstance(cube, LineCube) and is_ours(cube.line))
    elif isinstance(data, LuminosityFunction):
        if is_ours(data.line):
            yield from zip(data.z_min, data.z_max, strict=True)
    else:
        passed = cache(_passed)
        for band, span in _selections(sky, data):
            if band.frequencies is not None:
                yield from (_shared(_in_band(nu, passed(band)), span or sky.z_range) for nu in nu_GHz)


def _selections(sky: SkySettings, data: Any) -> Iterator[tuple[Band, Span | None]]:
    """The band of each map in `data`, with any redshifts that its bin or its galaxies pick."""
    bands = {name: entry.band for name, entry in sky.fields.items() if isinstance(entry, Intensity)}
    if isinstance(data, Tomography):
        rows = zip(data.field, data.z_min, data.z_max, strict=True)
        yield from ((bands[name], (low, high)) for name, low, high in rows if name in bands)
    elif isinstance(data, Bandpowers):
        picked = {name: _bulk(e.nz.z, e.nz.nz) for name, e in sky.fields.items() if isinstance(e, Galaxies)}
        pairs = np.unique(np.vstack([data.row_fields, data.row_fields[:, ::-1]]), axis=0)
        yield from ((bands[name], picked.get(other)) for name, other in pairs if name in bands)


def _passed(band: Band) -> Span:
    """In GHz."""
    nu = np.asarray(band.frequencies)
    return _bulk(nu, band.weight(nu))


def _bulk(x: Array, weight: Array) -> Span:
    held = x[weight >= _EDGE * weight.max()]
    return held.min(), held.max()


def _in_band(rest_GHz: float, observed_GHz: Span) -> Span:
    return rest_GHz / observed_GHz[1] - 1, rest_GHz / observed_GHz[0] - 1


def _shared(one: Span, other: Span | None) -> Span:
    return (max(one[0], other[0]), min(one[1], other[1])) if other else one


def _joined(spans: Iterable[Span]) -> list[Span]:
    """Without the empty ones, in order and apart."""
    joined: list[Span] = []
    for low, high in sorted(_shared(span, (0.0, Z_MAX)) for span in spans):
        if low > high:
            continue
        if joined and 1 + low <= (1 + joined[-1][1]) * (1 + _GAP):
            low, high = joined[-1][0], max(joined.pop()[1], high)
        joined.append((float(low), float(high)))
    return joined
