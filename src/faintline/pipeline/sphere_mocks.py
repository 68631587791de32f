"""Mock HEALPix maps and catalogues of a `Sky`, in the form that a measurement takes."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
from scipy.interpolate import CubicSpline

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError, located
from faintline.core.work import Seed
from faintline.physics.bands import Band
from faintline.pipeline.sphere_inputs import ObservedCatalogue, ObservedMap, SkyMask
from faintline.records.healpix import SkyMap
from faintline.simulation.sphere_sky import MockSphere
from faintline.simulation.sphere_survey import SphereSurvey
from faintline.spectra.sphere import Pair
from faintline.theory import Galaxies, Intensity, Sky, Template

GALACTIC_APODISATION_DEG, APODISATION_DEG = 2.0, 0.5  # those of Switzer et al. 2019
_NODES = 200  # multipoles at which the model is evaluated; they resolve the baryons' wiggles


@dataclass(frozen=True, eq=False)
class MockMaps:
    """One synthetic sky: `maps` in Jy/sr, `catalogues`, and the `masks` of the plane and of point sources."""

    maps: dict[str, ObservedMap]
    catalogues: dict[str, ObservedCatalogue]
    masks: list[SkyMask]

    __repr__ = short_repr


def mock_sphere(sky: Sky, survey: SphereSurvey, seed: Seed = 0, **values: float) -> MockMaps:
    """Draw what `survey` sees of `sky`. `values` are parameters, and the rest keep their defaults.

    The `seed` changes neither the masks nor the Milky Way's clouds.
    """
    if arrays := [name for name, value in values.items() if np.ndim(value)]:
        raise InputError(f"{arrays[0]}: a mock is drawn at one value of each parameter")
    pairs, ell = modelled(sky, survey)
    model = sky.spectra(
        pairs, ell, limber=False, rsd=None, line_shot_noise=True, dust_shot_noise=True, **values
    )
    return observe(sky, sphere_with(sky, survey, model), seed)


def modelled(sky: Sky, survey: SphereSurvey) -> tuple[list[Pair], Array]:
    """The pairs of fields, and the multipoles, at which a mock needs the model."""
    _distributions(sky, survey)  # like `_bands`, it refuses fields of the wrong kind
    templates = [name for name in _bands(sky, survey) if isinstance(sky[name], Template)]
    others = [name for name in survey.names if name not in templates]
    pairs = [*combinations_with_replacement(others, 2), *product(templates, survey.catalogues)]
    return pairs, np.unique(np.geomspace(2, 3 * survey.nside + 4, _NODES).round())


def sphere_with(sky: Sky, survey: SphereSurvey, model: Array) -> MockSphere:
    """What draws any number of skies, from the `modelled` spectra, shaped (pair, ell)."""
    pairs, ell = modelled(sky, survey)
    bands = _bands(sky, survey)
    spectra = np.zeros((len(survey.names), len(survey.names), 3 * survey.nside))
    smooth = CubicSpline(np.log(ell), model, axis=1)(np.log(np.arange(2, 3 * survey.nside)))
    for pair, spectrum in zip(pairs, smooth, strict=True):
        a, b = map(survey.names.index, pair)
        spectra[a, b, 2:] = spectra[b, a, 2:] = spectrum
    templates = [place for place, name in enumerate(bands) if isinstance(sky[name], Template)]
    if survey.catalogues and templates:
        _give_templates_their_galaxies(spectra[..., 2:], templates, len(bands))
    if survey.cmb:
        kelvin = [0.0 if place in templates else band.per_kelvin for place, band in enumerate(bands.values())]
        cmb = sky.cosmology.cmb_power(np.arange(3 * survey.nside))
        spectra[: len(bands), : len(bands)] += np.multiply.outer(np.outer(kelvin, kelvin), cmb)
    return MockSphere(survey, bands, _distributions(sky, survey), spectra)


def observe(sky: Sky, sphere: MockSphere, seed: Seed) -> MockMaps:
    """One of the skies of `sphere`."""
    survey, maps = sphere.survey, {}
    drawn, objects = sphere.draw(seed)
    for name, instrument in survey.maps.items():
        sky_map = SkyMap(drawn[name], "galactic", "Jy/sr", synthetic=True)
        if isinstance(field := sky[name], Template):
            maps[name] = ObservedMap(
                sky_map, instrument, kind="template", reference=field.reference, scale=1.0
            )
        else:
            maps[name] = ObservedMap(sky_map, instrument, sphere.bands[name])
    # Objects fall evenly within the mock's pixels, so finer ones would find their clustering smoothed.
    catalogues = {
        name: ObservedCatalogue(
            each, sphere.completeness[name], apodise_deg=APODISATION_DEG, nside=survey.nside
        )
        for name, each in objects.items()
    }
    masks = [
        SkyMask(SkyMap(mask.astype(np.float32), "galactic", synthetic=True), taper)
        for mask, taper in [
            (survey.galactic_mask(), GALACTIC_APODISATION_DEG),
            (survey.source_mask(), APODISATION_DEG),
        ]
    ]
    return MockMaps(maps, catalogues, masks)


def _bands(sky: Sky, survey: SphereSurvey) -> dict[str, Band]:
    """A template has its reference's."""
    bands, correlations = {}, survey.milky_way.templates
    for name in survey.maps:
        with located(f"maps.{name}"):
            field = sky[name]
            intensity = sky[field.reference] if isinstance(field, Template) else field
            if not isinstance(intensity, Intensity):
                raise InputError("only intensity fields and templates can be drawn as maps")
            if isinstance(field, Template) != (name in correlations):
                raise InputError(
                    "a template needs its `correlation` with the dust, and a band has none; "
                    "in Python these are the Milky Way's `templates`"
                )
            bands[name] = intensity.band
    with located("milky_way"):
        survey.milky_way.check_templates(bands)
    return bands


def _distributions(sky: Sky, survey: SphereSurvey) -> dict[str, tuple[Array, Array]]:
    distributions = {}
    for name in survey.catalogues:
        with located(f"catalogues.{name}"):
            if not isinstance(galaxies := sky[name], Galaxies):
                raise InputError("only galaxies fields can be drawn as catalogues")
            distributions[name] = galaxies.nz.z, galaxies.nz.nz
    return distributions


def _give_templates_their_galaxies(spectra: Array, templates: list[int], first_tracer: int) -> None:
    """A template that correlates with tracers holds some of their density, and so meets the bands too."""
    matrices = np.moveaxis(spectra, -1, 0)
    with_tracers = matrices[:, first_tracer:]
    through = (
        with_tracers.mT @ np.linalg.pinv(with_tracers[..., first_tracer:], hermitian=True) @ with_tracers
    )
    matrices[:, templates], matrices[..., templates] = through[:, templates], through[..., templates]
