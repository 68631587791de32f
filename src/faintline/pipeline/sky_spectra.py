"""From maps and overdensities to bandpowers: the same steps for real skies and for mocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d

from faintline.cleaning.combinations import clean_map
from faintline.cleaning.sky_masks import coarse_means
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.progress import Report, silent
from faintline.core.work import stream
from faintline.pipeline.overdensity import Footprint, Overdensity, surroundings
from faintline.pipeline.sphere_joining import JoinedSky
from faintline.pipeline.sphere_settings import SphereSettings
from faintline.records import healpix
from faintline.records.healpix import Pixels
from faintline.records.measurements import Bandpowers
from faintline.records.tracers import Tracer
from faintline.spectra.sphere import Master, Pair

_SCALING_NSIDE = 64
_DECONVOLUTIONS = 12
_SMOOTHING = 9  # multipoles


@dataclass(frozen=True)
class Simulations:
    """A covariance from `count` Gaussian skies that have the measured spectra."""

    count: int
    seed: int = 1


def estimator_for(
    mask: Array,
    transfers: Mapping[str, Array],
    footprints: Mapping[str, Footprint],
    ell_edges: ArrayLike | None,
    *,
    near_tracers: bool = True,
    ell_max: int | None = None,
    nsides: Mapping[str, int] | None = None,
) -> Master:
    """For maps with these `transfers` that share `mask`, and for tracers, which have a pixel window.

    With `near_tracers`, maps are cut to the tracers' sky, so that errors follow the foregrounds there.
    `nsides` has the resolution of each map that is finer than the mask.
    """
    nside = healpix.nside_of(mask)
    for name, footprint in footprints.items():
        if transfers and not mask @ healpix.resized(footprint.mask, nside):
            raise InputError(f"the footprint of '{name}' and the maps' mask have no sky in common")
    if near_tracers and footprints and transfers:
        mask = mask * surroundings(list(footprints.values()), nside)
    own = dict.fromkeys(transfers, nside) | dict(nsides or {})
    shared = {each: healpix.resized(mask, each) for each in set(own.values())}
    masks = {name: shared[each] for name, each in own.items()}
    masks |= {name: footprint.mask for name, footprint in footprints.items()}
    counted = {name: healpix.pixel_window(healpix.nside_of(masks[name]), 3 * nside) for name in footprints}
    return Master(masks, ell_edges, {**transfers, **counted}, ell_max=ell_max, nside=nside)


def measure_sky(
    estimator: Master,
    maps: Mapping[str, Pixels],
    tracers: Mapping[str, Overdensity],
    simulations: Simulations | None = None,
    report: Report = silent,
) -> Bandpowers:
    """Every spectrum, in the maps' own units. Shot noise is subtracted, but the maps' noise is not."""
    report("Transforming the maps", None)
    pseudo = estimator.pseudo_spectra({**maps, **{name: each.values for name, each in tracers.items()}})
    noise = {
        (a, b): tracers[a].shot_noise if a == b else tracers[a].shared_noise(tracers[b])
        for a, b in estimator.pairs
        if a in tracers and b in tracers
    }
    values = estimator.values(pseudo, noise)
    if simulations is None:
        report("Computing the covariance", None)
        return estimator.record(values, estimator.covariance(pseudo))
    roots = healpix.spectral_roots(_unmasked(estimator, pseudo))
    draws = []
    for index in range(simulations.count):
        report("Simulating the covariance", index / simulations.count)
        harmonics = healpix.gaussian_harmonics(roots, stream(simulations.seed, "covariance", index))
        sky = (healpix.synthesise(each, estimator.nside) for each in harmonics)
        draws.append(estimator.values(estimator.pseudo_spectra(dict(zip(estimator.names, sky, strict=True)))))
    return estimator.record(values, sample_covariance(draws))


def measure_joined(
    sky: JoinedSky, pairs: Sequence[Pair], settings: SphereSettings, seed: int, report: Report
) -> tuple[Master, Bandpowers, dict[str, float]]:
    """The estimator, every spectrum, and the factors that took maps to Jy/sr. `pairs` are those to fit."""
    report("Coupling the masks", None)
    estimator = estimator_for(
        sky.mask,
        sky.transfers,
        sky.footprints,
        settings.ell_edges,
        near_tracers=settings.near_tracers,
        ell_max=settings.ell_max,
        nsides={name: each.sky_map.nside for name, each in sky.maps.items()},
    )
    for a, b in pairs:
        if (a, b) not in estimator.pairs and (b, a) not in estimator.pairs:
            raise InputError(f"{a} x {b}: the two have no sky in common; leave this out of spectra.pairs")
    count, rows = settings.n_simulations, len(pairs) * estimator.bins.ell.size
    if count is not None and count <= rows + 2:
        raise InputError(f"spectra.simulations: {rows} bandpowers need more than {rows + 2}, not {count}")
    own = Simulations(settings.simulations, seed) if isinstance(settings.simulations, int) else None
    maps = {name: each.sky_map.values for name, each in sky.maps.items()}
    spectra = measure_sky(estimator, maps, sky.tracers, own, report)

    factors = {
        name: each.band.unit_in_jy_sr(each.sky_map.unit) for name, each in sky.maps.items() if each.band
    }
    for name, each in sky.maps.items():
        if reference := each.reference:
            factors[name] = each.scale or factors[reference] * template_scale(
                maps[reference], maps[name], estimator.mask(name)
            )
    units = dict.fromkeys(factors, "Jy/sr")
    spectra = replace(rescaled(spectra, factors), unit=units, tracers=_tracers(sky), synthetic=sky.synthetic)
    if isinstance(settings.simulations, Mapping):
        report("Reading the simulations", None)
        spectra = replace(spectra, covariance=_covariance_of(settings.simulations, spectra))
    return estimator, spectra, factors


def _tracers(sky: JoinedSky) -> dict[str, Tracer]:
    tracers = {}
    for name, each in sky.maps.items():
        if each.kind != "template":
            tracers[name] = Tracer.of_band(each.band) if each.band else Tracer(each.kind)
    return tracers | {
        name: Tracer.of_galaxies(*each.nz, each.per_deg2) for name, each in sky.tracers.items() if each.nz
    }


def _covariance_of(simulations: Mapping[str, Bandpowers], like: Bandpowers) -> Array:
    values = []
    for name, simulation in simulations.items():
        if simulation.labels != like.labels:
            raise InputError(f"{name} is not the all_spectra of a measurement with these fields and bins")
        values.append(simulation.value)
    return sample_covariance(values)


def template_scale(reference: Pixels, template: Pixels, mask: Array) -> float:
    """The slope of a band against a template, in pixels of a degree, which average its noise down."""
    nside = min(_SCALING_NSIDE, healpix.nside_of(reference), healpix.nside_of(template))
    (band, weights), (traced, _) = (coarse_means(each, mask, nside) for each in (reference, template))
    return float(clean_map(band, traced, weights)[1][0])


def sample_covariance(draws: Sequence[Array]) -> Array:
    return np.atleast_2d(np.cov(draws, rowvar=False))


def rescaled(spectra: Bandpowers, factors: Mapping[str, float]) -> Bandpowers:
    """The spectra as they would be had some of the maps been multiplied by these factors."""
    scale = np.array([factors.get(a, 1.0) * factors.get(b, 1.0) for a, b in spectra.row_fields.tolist()])
    return replace(
        spectra, value=spectra.value * scale, covariance=spectra.covariance * np.outer(scale, scale)
    )


def _unmasked(estimator: Master, pseudo: Array) -> Array:
    """Smooth spectra, noise and beams included, of skies that would have these pseudo-spectra once masked.

    A mask moves power from large scales to small, and the simulations will be masked again.
    """
    smooth = uniform_filter1d(pseudo, _SMOOTHING, mode="reflect")
    gains = []
    for place, name in enumerate(estimator.names):
        power = target = smooth[place, place]
        for _ in range(_DECONVOLUTIONS):
            power = power * target / estimator.coupled(name, power)
        gains.append(np.sqrt(power / target))
    return smooth * np.array(gains)[:, None] * np.array(gains)
