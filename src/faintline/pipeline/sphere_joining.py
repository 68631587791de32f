"""Bringing maps, masks and catalogues into one frame, with one mask for all the maps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from faintline.cleaning.sky_masks import apodise, mask_at
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.core.memory import require_memory
from faintline.core.progress import Report
from faintline.io.map_units import intensity_unit, is_pure_number
from faintline.pipeline.overdensity import Footprint, Overdensity, counting_nside, overdensity
from faintline.pipeline.sphere_inputs import ObservedCatalogue, ObservedMap, SkyMask
from faintline.pipeline.sphere_settings import SphereSettings
from faintline.records import healpix
from faintline.records.healpix import Frame, SkyMap
from faintline.simulation.sphere_sky import were_drawn_in
from faintline.spectra.sphere_bins import MultipoleBins
from faintline.spectra.sphere_maps import unweighted

_CODES = (-99, -99.9, -999, -999.9, -9999, -32767, -32768, -99999, -999999, -1e10, -1e20)
_MOST_ZEROS = 0.005  # of the unmasked pixels


@dataclass(frozen=True, eq=False)
class JoinedSky:
    """Maps on their own pixels, without weights and in a known unit, and the `transfers` to divide out."""

    frame: Frame | None
    maps: Mapping[str, ObservedMap]
    transfers: Mapping[str, Array]
    mask: Array
    footprints: Mapping[str, Footprint]
    tracers: Mapping[str, Overdensity]
    synthetic: bool


def join(
    maps: dict[str, ObservedMap],
    catalogues: dict[str, ObservedCatalogue],
    masks: list[SkyMask],
    settings: SphereSettings,
    frame: Frame | None,
    report: Report,
) -> JoinedSky:
    """`maps`, `catalogues` and `masks` are emptied as they are used, so that their memory can be freed."""
    synthetic = any(each.sky_map.synthetic for each in maps.values())
    synthetic |= any(each.sky_map.synthetic for each in masks)
    synthetic |= any(each.completeness.synthetic or each.objects.synthetic for each in catalogues.values())
    frame = _common_frame(_frames(maps, masks), frame, bool(catalogues))
    nside, counting = _resolutions(maps, catalogues, settings)

    report("Joining the masks", None)
    ready, transfers = {}, {}
    for name in list(maps):
        with located(f"maps.{name}"):
            ready[name] = _ready(maps.pop(name), [each.sky_map for each in masks], nside)
            transfers[name] = _transfer(ready[name], nside)
    mask = _common_mask(ready, masks, nside)

    footprints, tracers = {}, {}
    for name in list(catalogues):
        report(f"Counting {name}", None)
        with located(f"catalogues.{name}"):
            catalogue = catalogues.pop(name)
            frame = frame or catalogue.completeness.frame or "equatorial"
            limits = catalogue.min_completeness, catalogue.apodise_deg
            footprints[name] = Footprint.of(catalogue.completeness, counting[name], frame, *limits)
            tracers[name] = overdensity(catalogue.objects, footprints[name])
    return JoinedSky(frame, ready, transfers, mask, footprints, tracers, synthetic)


def _common_mask(maps: Mapping[str, ObservedMap], masks: list[SkyMask], nside: int) -> Array:
    mask = np.ones(12 * nside**2)
    while masks:
        mask *= apodise(mask_at(masks[0].sky_map.values, nside), masks.pop(0).apodise_deg)
    if not mask.any():
        raise InputError("masks: together they are empty, with no pixel that all of them keep")
    for name, each in maps.items():
        if (missing := np.isnan(each.sky_map.values)).any():
            mask *= apodise(mask_at((~missing).astype(np.float32), nside), each.apodise_deg)
        if not mask.any():
            raise InputError(f"maps.{name}: the mask is empty once this map's bad pixels join it")
    for name, each in maps.items():
        with located(f"maps.{name}"):
            _check_unmasked(each, mask)
    return mask


def _check_unmasked(observed: ObservedMap, mask: Array) -> None:
    """Refuse a map whose unmasked pixels hold a code for no data, which would count as sky."""
    sky = observed.sky_map
    kept = sky.values[healpix.resized((mask > 0).astype(np.float32), sky.nside) > 0]
    if (lowest := kept.min()) == kept.max():
        raise InputError("the map is constant where it is not masked")
    if observed.blank is not None:
        return
    # A template can be cut off at zero.
    zeros = 0 if observed.kind == "template" else np.count_nonzero(kept == 0)
    if zeros > _MOST_ZEROS * kept.size and zeros > 3 * np.count_nonzero(
        kept == np.abs(kept[kept != 0]).min()
    ):
        code, count = 0.0, zeros
    elif lowest in np.array(_CODES, kept.dtype) and (
        lowest < 2 * kept[kept > lowest].min() or np.sum(kept == lowest) > 9
    ):
        code, count = lowest, np.count_nonzero(kept == lowest)
    else:
        return
    raise InputError(
        f"{count:,} unmasked pixels are exactly {code:g}; if they have no data, set blank = {code:g}, "
        'and otherwise blank = "none"'
    )


def _frames(maps: Mapping[str, ObservedMap], masks: list[SkyMask]) -> dict[str, Frame | None]:
    skies = {f"maps.{name}": each.sky_map for name, each in maps.items()}
    skies |= {f"masks[{place}]": each.sky_map for place, each in enumerate(masks)}
    return {sky.source or place: sky.frame for place, sky in skies.items()}


def _common_frame(frames: Mapping[str, Frame | None], default: Frame | None, needed: bool) -> Frame | None:
    """Maps and their masks are never rotated, since that would smooth them."""
    healpix.check_frame(default)
    stated = {source: frame for source, frame in frames.items() if frame}
    if default:
        stated["the measurement's frame"] = default
    first, frame = next(iter(stated.items()), ("", None))
    if others := [other for other in stated if stated[other] != frame]:
        note = " (the letter E means ecliptic; equatorial is C)" if "ecliptic" in stated.values() else ""
        raise InputError(
            f"{first} is {frame}, but {others[0]} is {stated[others[0]]}{note}; they must share a frame"
        )
    unstated = [source for source in frames if not frames[source]]
    if unstated and not default and (stated or needed):
        likely = frame or "galactic"
        raise InputError(
            f'{unstated[0]} states no frame (COORDSYS); if it is {likely}, say so with frame = "{likely}"'
        )
    return frame


def _resolutions(
    maps: Mapping[str, ObservedMap], catalogues: Mapping[str, ObservedCatalogue], settings: SphereSettings
) -> tuple[int, dict[str, int]]:
    """The nside of the maps' mask and of each catalogue's counts, once bins and memory are known to allow."""
    skies = {name: each.sky_map for name, each in maps.items()}
    nside, bins = settings.resolution(skies, {name: each.completeness for name, each in catalogues.items()})
    counting = {}
    for name, catalogue in catalogues.items():
        with located(f"catalogues.{name}"):
            counting[name] = _counting_nside(catalogue, nside, bins)
    sizes = [sky.nside for sky in skies.values()]
    masks = len(set(sizes)) + len(counting)
    transforms = max(len(sizes) + len(counting), masks * (masks + 1) // 2)
    pixel_bytes = [(4, sizes), (8, {nside, *sizes}), (20, counting.values())]
    pixel_bytes.append((32, [max([*sizes, *counting.values()])]))
    needed = sum(size * 12 * each**2 for size, nsides in pixel_bytes for each in nsides)
    needed += bins.ell_max**2 * (8 * transforms + 12)
    require_memory(needed, "this measurement", "lower spectra.nside, or end spectra.ell_edges sooner")
    return nside, counting


def _counting_nside(catalogue: ObservedCatalogue, nside: int, bins: MultipoleBins) -> int:
    if catalogue.nside is not None:
        healpix.check_nside(catalogue.nside)
        if catalogue.nside < nside:
            raise InputError(f"nside is {catalogue.nside}, below the measurement's {nside}")
        return catalogue.nside
    # Finer pixels would find a mock's clustering smoothed, and the configs of 0.2.0's do not name theirs.
    if were_drawn_in(catalogue.objects, catalogue.completeness.nside):
        return max(nside, catalogue.completeness.nside)
    return counting_nside(nside, int(bins.ell_edges[-1]) - 1)


def _without_weights(sky: SkyMap, weighted: bool | None, masks: list[SkyMap]) -> SkyMap:
    """The map as it was before it was multiplied by the masks, if it has been."""
    alike = bool(masks) and all(mask.nside == sky.nside for mask in masks)
    if weighted and not alike:
        raise InputError("weighted: the map was multiplied by the masks, so they must be given, at its nside")
    if weighted is False or not alike:
        return sky
    step = 1 if weighted else max(1, sky.nside // 64) | 1
    values, weights = sky.values[::step], np.prod([mask.values[::step] for mask in masks], axis=0)
    if weighted:
        return replace(sky, values=unweighted(values, weights))
    edge, middle = (weights > 0) & (weights < 0.3 * weights.max()), weights > 0.8 * weights.max()
    blank = not np.nan_to_num(values[weights == 0]).any()
    if blank and edge.sum() > 20 and np.median(abs(values[edge])) < 0.4 * np.nanmedian(abs(values[middle])):
        raise InputError(
            "the map fades where the mask does, as if it were multiplied by it already; "
            "say whether it was, with weighted = true or false"
        )
    return sky


def _ready(observed: ObservedMap, masks: list[SkyMap], nside: int) -> ObservedMap:
    sky = _without_weights(observed.sky_map, observed.weighted, masks)
    sky = replace(sky, values=healpix.without_repeats(sky.values, nside))
    if observed.band:
        with located(sky.source or "sky_map"):
            unit, size = intensity_unit(sky.unit, observed.unit)
        sky = replace(sky, values=sky.values if size == 1 else sky.values.astype(float) * size, unit=unit)
        observed.band.unit_in_jy_sr(unit)  # which refuses a band that is too vague for this unit
    elif observed.kind != "template" and not is_pure_number(sky.unit):
        raise InputError(f"it is in {sky.unit}, but a {observed.kind} map has no unit")
    # Its blanks are NaN by now, and values that were rescaled must not be taken for more of them.
    return replace(observed, sky_map=sky, blank=None if observed.blank is None else "none")


def _transfer(observed: ObservedMap, nside: int) -> Array:
    beam = observed.instrument.transfer(3 * nside)
    return (
        beam * healpix.pixel_window(observed.sky_map.nside, beam.size - 1) if observed.pixel_window else beam
    )
