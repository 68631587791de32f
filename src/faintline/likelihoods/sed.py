"""Cross-powers as free amplitudes of each map at each galaxy field's redshifts: SED(nu, z) with no model."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import solve_triangular

from faintline.core.arrays import Array, Flags, Indices, Names
from faintline.core.errors import InputError, ModelWarning
from faintline.core.quadrature import gauss_legendre
from faintline.likelihoods.kinds import BandpowerLikelihood, TomographyLikelihood
from faintline.likelihoods.sed_bins import SedBins
from faintline.likelihoods.whitening import whitened
from faintline.records.measurements import Bandpowers, Tomography
from faintline.theory.emission import Emission
from faintline.theory.emitters import Emitter
from faintline.theory.fields import Galaxies, Intensity, Template
from faintline.theory.observables.line_of_sight import LineOfSight
from faintline.theory.observables.templates import GivenContinuum, GivenLine, GivenShotNoise, template
from faintline.theory.samples import Samples
from faintline.theory.settings import SkySettings

_MAX_DESIGN = 50_000_000


def reconstruct_sed(
    sky: SkySettings,
    data: Bandpowers,
    values: Mapping[str, float] | None = None,
    *,
    lines: Sequence[str] | None = None,
    limber: bool | None = None,
    rsd: bool | None = None,
) -> Tomography:
    """b dI/dz in Jy/sr for each map at each galaxy field's redshifts, with no model of its spectrum.

    Each is the amplitude of one cross-power of an intensity field of `sky` with galaxies, and all those in
    `data` are fitted jointly through their covariance. A bin has the mean and the width of its n(z).
    `values` gives the parameters that those fields name, such as biases; it can hold all of a fit's.
    Emission is smooth in redshift, but for `lines`: by default [CII], those with a model, and any whose
    ratio, such as `r_CO`, is in `values`. The galaxies' own line emission is allowed for where `values` has
    their share. `limber` and `rsd` are those of `BandpowerLikelihood`.
    """
    if not isinstance(data, Bandpowers):
        raise InputError(f"data must be Bandpowers, such as a likelihood's `data`, not {type(data).__name__}")
    if isinstance(lines, str):
        raise InputError(f'lines is a list of names, such as ["{lines}"]')
    data = cross_powers(sky, data)
    values = values or {}
    if lines is None:
        # [CII] is the brightest, so it comes first where two lines share a bin.
        modelled = {"CII", *sky.line_models}
        lines = [name for name in sky.transitions if name in modelled or f"r_{name}" in values]
    sight = LineOfSight(limber, rsd)
    known = sky.parameter_names
    own = {name: value for name, value in values.items() if name in known}
    samples = Samples.of(sky, own, sky.named_parameters(np.unique(data.row_fields).tolist()))
    if samples.shape:
        raise InputError("values must be single numbers, not arrays of samples")
    maps, slices = maps_and_slices(sky, data)
    emission = Emission(sky, fixed=own)
    conversion = plain_likelihood(data).conversion(sky)

    def rows_of(emitter: Emitter, sight: LineOfSight | None = sight) -> Array:
        return template(emitter, emission, data, samples.space, sight)({})[:, 0] * conversion

    flat = GivenContinuum(lambda band, z: np.ones(z.size))
    shape = rows_of(flat)
    # A Milky Way template has no amplitude of its own, and only takes foregrounds out of the rest.
    real = np.array([isinstance(sky[name], Intensity) for name in maps.tolist()])
    _, first, group = np.unique(
        np.transpose([maps, slices])[real], return_index=True, return_inverse=True, axis=0
    )
    design = np.zeros((shape.size, first.size))
    design[real] = columns_by_group([shape[real]], group)
    order = np.argsort(first)
    rows = np.flatnonzero(real)[first[order]]
    design = design[:, order]
    z_min, z_max = np.transpose([_bin_of(emission, name) for name in slices[rows].tolist()])
    bins = SedBins(maps[rows], (z_min + z_max) / 2, rows_of(flat, None)[rows])
    own_light: Mapping[str, Array] = {}
    if emission.shares:
        shot_noise = GivenShotNoise(emission, data, lines, 0.0, None, optional=True)
        own_light = shot_noise.predictor(samples.space).by_component({})
    free_lines = []
    for name in lines:
        line = GivenLine(sky, name, beside=lines, optional=True)
        approximate = rows_of(line, None)
        exact = rows_of(line) + np.ravel(own_light.get(f"{name} shot noise", 0.0)) * conversion
        free_lines += bins.add_line(design, approximate[rows], exact - approximate, maps)
    for caveat in dict.fromkeys(emission.caveats):
        warnings.warn(caveat, ModelWarning, stacklevel=2)
    white = whitened(data.cholesky, np.column_stack([design, *free_lines]))
    basis, triangle = np.linalg.qr(white)
    if free_lines and (
        len(white) < white.shape[1] or (abs(np.diag(triangle)) < 1e-8 * np.linalg.norm(white, axis=0)).any()
    ):
        raise InputError(
            "a narrow channel's line cannot be told from its continuum, and they correlate differently with "
            "a thin slice; give two or more bands of multipoles, or a slice beside the line"
        )
    root = solve_triangular(triangle, np.eye(len(triangle)))[: rows.size]
    return Tomography(
        field=maps[rows],
        z_min=z_min,
        z_max=z_max,
        value=root @ (basis.T @ whitened(data.cholesky, data.value[:, None]))[:, 0],
        covariance=root @ root.T,
        synthetic=data.synthetic,
    )


def has_cross_powers(sky: SkySettings, data: Bandpowers) -> bool:
    return bool(_is_cross(sky, data).any())


def cross_powers(sky: SkySettings, data: Bandpowers) -> Bandpowers:
    """The rows that cross a map of intensity, or a template, with galaxies."""
    if not (kept := _is_cross(sky, data)).any():
        raise InputError("the data hold no cross-power of an intensity field with galaxies")
    return data if kept.all() else data.select(kept)


def _is_cross(sky: SkySettings, data: Bandpowers) -> Flags:
    is_map, is_tracer = _roles(sky, data.row_fields)
    return (is_map & is_tracer[:, ::-1]).sum(axis=1) > 0


def _roles(sky: SkySettings, fields: Names) -> tuple[Flags, Flags]:
    names, index = np.unique(fields, return_inverse=True)
    entries = [sky[name] for name in names.tolist()]
    is_map = np.array([isinstance(entry, Intensity | Template) for entry in entries])
    return is_map[index], np.array([isinstance(entry, Galaxies) for entry in entries])[index]


def maps_and_slices(sky: SkySettings, data: Bandpowers | Tomography) -> tuple[Names, Names]:
    """Each row's map, and its galaxy field or redshift bin."""
    is_map, is_tracer = _roles(sky, data.row_fields)
    usable = is_map.any(axis=1) & (is_tracer.any(axis=1) | isinstance(data, Tomography))
    if not usable.all():
        raise InputError(f"{data.labels[usable.argmin()]} is not a map of intensity crossed with galaxies")
    if isinstance(data, Tomography):
        return data.field, np.array([f"{a:.9g} {b:.9g}" for a, b in zip(data.z_min, data.z_max, strict=True)])
    return data.row_fields[is_map], data.row_fields[is_tracer]


def plain_likelihood(data: Bandpowers | Tomography) -> BandpowerLikelihood | TomographyLikelihood:
    return BandpowerLikelihood(data) if isinstance(data, Bandpowers) else TomographyLikelihood(data)


def columns_by_group(shapes: Sequence[Array], groups: Indices) -> Array:
    """Each shape within each group of rows, shaped (row, column)."""
    count = groups.max() + 1
    if groups.size * count * len(shapes) > _MAX_DESIGN:
        raise InputError(f"{count * len(shapes):,} free amplitudes are too many for {groups.size:,} rows")
    member = groups[:, None] == np.arange(count)
    return np.hstack([member[:, :0], *(member * shape[:, None] for shape in shapes)])


def _bin_of(emission: Emission, name: str) -> tuple[float, float]:
    nz = emission.sources(name)[0].kernel
    z, step = gauss_legendre(nz.knots, 3)
    share = nz.function(z) * step
    mean = float(share @ z)
    half = math.sqrt(3 * share @ (z - mean) ** 2)
    return max(mean - half, 0.0), mean + half
