"""A measurement's spectra, and joining its channels into one spectrum for each bin of redshift."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from faintline.core.arrays import Indices
from faintline.core.errors import InputError, suggest
from faintline.records.empirical import EmpiricalPrior
from faintline.records.measurements import Bandpowers, FieldMeasurement, Windows
from faintline.records.power_spectra import Multipoles
from faintline.records.residuals import Spectrum

MOST_APART = 16
"""More channels than this are joined, even if no bins are asked for."""
_DEFAULT_BINS = 4
_METADATA_KEY = "joined_channels"

_Spectrum = TypeVar("_Spectrum", bound=Spectrum)


def groups_of(data: Bandpowers | Multipoles) -> dict[str, list[str]]:
    """The channels in each spectrum of `data` that have been joined. It is empty for any others."""
    try:
        groups = json.loads(data.metadata.get(_METADATA_KEY, "{}"))
        return {name: list(channels) for name, channels in groups.items() if name in data.field1}
    except (AttributeError, TypeError, json.JSONDecodeError):
        raise InputError("the data's record of the channels that were joined is damaged") from None


def redshift_groups(redshifts: Mapping[str, float], z_edges: Sequence[float] | None) -> dict[str, list[str]]:
    """The names of the channels in each bin [low, high), by the bin's name. By default, up to four bins."""
    z = np.array(list(redshifts.values()))
    if z_edges is None:
        inner = np.quantile(z, np.arange(1, _DEFAULT_BINS) / _DEFAULT_BINS).round(1)
        edges = np.unique([np.floor(10 * z.min()) / 10, *inner, (np.floor(10 * z.max()) + 1) / 10])
    else:
        edges = np.array(z_edges, dtype=float)
    if edges.ndim != 1 or edges.size < 2 or not (edges[0] >= 0 and (np.diff(edges) > 0).all()):
        raise InputError("z_edges must be two or more ascending redshifts")
    groups = {}
    for low, high in pairwise(edges):
        if channels := [name for name, own in redshifts.items() if low <= own < high]:
            groups[f"z{low:g}to{high:g}".replace(".", "p")] = channels
        elif z_edges is not None:
            raise InputError(
                f"z_edges: no channel lies between z = {low:g} and {high:g}; "
                f"they run from {z.min():.3f} to {z.max():.3f}"
            )
    return groups


def joined(data: Bandpowers, prior: EmpiricalPrior, groups: Mapping[str, Sequence[str]]) -> Bandpowers:
    """The weighted mean of each group's auto-spectra, with its windows and covariance."""
    ell, columns = np.unique(data.ell, return_inverse=True)
    channels = [spectrum.fields[0] for spectrum in prior.spectra if spectrum.is_auto]
    matrix = np.zeros((len(groups), ell.size, data.value.size))
    for block, members in zip(matrix, groups.values(), strict=True):
        for channel, share in zip(channels, prior.shares(members), strict=True):
            rows = np.flatnonzero((data.row_fields == channel).all(axis=1))
            block[columns[rows], rows] = share
    if not np.allclose(matrix.sum(axis=2), 1):
        raise InputError("channels can be joined only if each has the same bins")
    mean = csr_array(matrix.reshape(-1, data.value.size))
    names = np.repeat(list(groups), ell.size)
    covariance = mean @ (mean @ data.matrix).T
    return Bandpowers(
        field1=names,
        field2=names,
        ell=np.tile(ell, len(groups)),
        value=mean @ data.value,
        covariance=(covariance + covariance.T) / 2,
        windows=Windows(data.windows.ell, csr_array(mean @ data.windows.weights)),
        synthetic=data.synthetic,
        metadata={**data.metadata, _METADATA_KEY: json.dumps(groups)},
    )


def rows_of(data: FieldMeasurement, spectra: Sequence[_Spectrum]) -> dict[_Spectrum, Indices]:
    """The rows of each of these `spectra` that the `data` hold."""
    pairs = np.array([" x ".join(sorted(pair)) for pair in data.row_fields.tolist()])
    known = {" x ".join(sorted(spectrum.fields)): spectrum for spectrum in spectra}
    if unknown := set(pairs.tolist()) - set(known):
        raise InputError(
            f"the prior has no spectrum {min(unknown)}, so leave it out with `fields`; " + suggest("", known)
        )
    return {spectrum: np.flatnonzero(pairs == pair) for pair, spectrum in known.items() if pair in pairs}
