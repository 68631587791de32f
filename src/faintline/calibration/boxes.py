"""The line's own monopole in each box, as a residual prior holds it: for the data and for mock fields."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.physics.lines import MOCK_LINES
from faintline.pipeline import Recipe, Spectra3D
from faintline.pipeline.cleaned import CleanedData
from faintline.pipeline.cubes import noise_level
from faintline.pipeline.volumes import Volume
from faintline.records.power_spectra import NOISE_COVARIANCES, Multipoles
from faintline.records.recipes import StoredChannel, StoredRecipe
from faintline.spectra import BoxModes

_NOISE_CHANNELS = 7
_SHARED_NOISE = 0.05  # the correlation of neighbouring channels, above which it counts
_TURNS = 16  # so many cubes crossed with as many fix an error to 5%


def name_of(volume: Volume) -> str:
    """That of the line's field in one box."""
    return next(iter(volume.lines))


def stored_for_boxes(
    recipe: Recipe, volumes: Sequence[Volume], noise_Jy_sr: Sequence[Any], **options: Any
) -> StoredRecipe:
    """As `Recipe.stored`, with these `options`, for the 3D spectra. Each box takes the place of a channel."""
    assert recipe.power_3d
    geometry, lines = recipe.geometry, [volume.first for volume in volumes]
    beams = [round(float(np.median(geometry.beam_fwhm_arcsec[line.channels])), 3) for line in lines]
    return replace(
        recipe.stored({}, **options),
        k_edges=np.asarray(volumes[0].shells.k_edges).tolist(),
        padding=1.0,
        apodisation=0.0,
        beta=0.0,
        channels={
            name_of(volume): StoredChannel(beam, 0, noise)
            for volume, beam, noise in zip(volumes, beams, noise_Jy_sr, strict=True)
        },
        cube_GHz=_rounded(geometry.frequencies[[0, -1]]),
        boxes_GHz=_rounded([geometry.frequencies[line.channels][[0, -1]] for line in lines]),
        fiducial_Mpc=_rounded([line.box.position[[0, -1]] for line in lines]),
        k_par_min=float(recipe.power_3d.k_par_min),
        second_line=recipe.power_3d.second_line or "",
    )


def _rounded(values: Any) -> tuple[float, ...]:
    return tuple(float(f"{value:.7g}") for value in np.ravel(values))


def noise_in(volume: Volume, maps: Any) -> float:
    """The rms of the white noise in a box's cleaned (place, split, y, x) `maps`, in Jy/sr."""
    line = volume.first
    live = np.flatnonzero(line.field.channel_weights)
    chosen = live[:: 1 + live.size // _NOISE_CHANNELS]
    return float(
        np.median(
            [noise_level(maps[line.places[each]].mean(axis=0), line.weights[each] > 0) for each in chosen]
        )
    )


def modes_of(volume: Volume, maps: Any) -> list[BoxModes]:
    """The transforms of each split of the line's (place, split, y, x) `maps`."""
    own = maps[volume.first.places]
    return [volume.estimator.transform(name_of(volume), split) for split in own.swapaxes(0, 1)]


def bins_of(volume: Volume, spectra: Multipoles) -> Indices:
    """The bin of each row of a box's `spectra`."""
    return np.searchsorted(volume.shells.k_edges, spectra.k_min)


def noise_covariance(volume: Volume, maps: Any) -> Array:
    """What noise alone gives the monopole of this one sky, in every bin. One cube is taken to have none."""
    covariance = _modelled(volume, modes_of(volume, maps))
    return covariance * _excess(volume, maps) if covariance.any() else covariance


def _excess(volume: Volume, maps: Any) -> float:
    """The true variance of the noise's power over the estimator's, if neighbouring channels share noise.

    Under a mask the estimator's is then too small. Turning over whole pixels of the splits' difference keeps
    the mask and that sharing, and cubes that have no pixel in common are independent draws of the noise.
    """
    line, estimator, name, cut = volume.first, volume.estimator, name_of(volume), volume.cut()
    noise = np.where(line.weights > 0, maps[line.places, 0] - maps[line.places, 1], np.float32(0))
    weighted = noise * line.weights
    pairs = (weighted[1:] * weighted[:-1]).sum(dtype=float)
    if not pairs > _SHARED_NOISE * np.square(weighted).sum(dtype=float):
        return 1.0
    rng = np.random.default_rng(0)
    half = rng.random(noise.shape[1:]) < 0.5

    def turned(kept: Any) -> BoxModes:
        return estimator.transform(name, noise * (kept * rng.choice([-1, 1], half.shape)).astype(np.float32))

    precisions = estimator.precisions(name, volume.shells, cut)
    modelled = precisions @ _modelled(volume, [turned(1), turned(1)]) @ precisions
    ones, others = [turned(half) for _ in range(_TURNS)], (turned(~half) for _ in range(_TURNS))
    held = precisions[precisions > 0]  # the monopole's rows come first
    powers = [held @ estimator.values(a, b, volume.shells, cut)[: held.size] for b in others for a in ones]
    return max(4 * float(np.mean(np.square(powers)) / modelled), 1.0)


def _modelled(volume: Volume, modes: Sequence[BoxModes]) -> Array:
    covariance = np.zeros((len(volume.shells.k_edges) - 1,) * 2)
    if len(modes) > 1:
        rows, own = volume.estimator.noise_covariance(modes, volume.shells, volume.cut())
        monopole = np.array([row["multipole"] == 0 for row in rows])
        bins = np.searchsorted(volume.shells.k_edges, [row["k_min"] for row in rows])[monopole]
        covariance[np.ix_(bins, bins)] = own[np.ix_(monopole, monopole)]
    return covariance


def with_recipe(
    spectra: Spectra3D, recipe: Recipe, data: CleanedData, volumes: Sequence[Volume], footprint: float
) -> Spectra3D:
    """The measured `spectra`, whose multipoles then carry all that a fit with a prior needs."""
    noise, corrected = [noise_in(volume, data.maps) for volume in volumes], spectra.injections > 0
    stored = stored_for_boxes(
        recipe, volumes, noise, corrected=corrected, footprint=footprint, stack=data.stack
    )
    covariances = {
        name_of(volume): noise_covariance(volume, data.maps)
        for volume in (() if corrected else volumes)  # no prior fits those
    }
    return replace(
        spectra, multipoles=replace(spectra.multipoles, metadata=metadata_for(stored, covariances))
    )


def why_no_prior(recipe: Recipe) -> str | None:
    """What keeps `calibrate` from making a prior for the 3D spectra of `recipe`, if anything does."""
    if recipe.line not in MOCK_LINES:
        return f"the mock skies hold no {recipe.line}"
    if not recipe.cleaning.is_linear:
        return (
            'a prior for 3D spectra needs a linear cleaning, so set cleaning.method = "polynomial"; '
            f"this one is {recipe.cleaning}"
        )
    if recipe.estimator.noise == "white":
        return (
            "a prior is for the cube's own 3D spectrum, which takes splits or a jackknife, "
            'or noise = "none" if it has no noise'
        )
    return None


def metadata_for(stored: StoredRecipe, covariances: Mapping[str, Array]) -> dict[str, str]:
    """What 3D spectra carry for a prior: their `stored` recipe, and each box's `noise_covariance`."""
    listed = {name: covariance.tolist() for name, covariance in covariances.items()}
    return stored.metadata() | {NOISE_COVARIANCES: json.dumps(listed)}
