"""Reading a config's maps, masks and catalogues, in one frame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from faintline.cleaning.sky_masks import apodise, mask_at
from faintline.config.maps import CatalogueSection, MapConfig, MapSection, MaskSection
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.core.memory import require_memory
from faintline.core.progress import Report
from faintline.io.map_units import intensity_unit, is_pure_number
from faintline.pipeline.overdensity import Footprint, Overdensity, counting_nside, overdensity
from faintline.records import healpix
from faintline.records.healpix import Frame, Pixels, SkyMap
from faintline.records.tracers import Tracer
from faintline.spectra.sphere_bins import MultipoleBins
from faintline.spectra.sphere_maps import unweighted

_CODES = (-99, -99.9, -999, -999.9, -9999, -32767, -32768, -99999, -999999, -1e10, -1e20)
_MOST_ZEROS = 0.005  # of the unmasked pixels


@dataclass(frozen=True, eq=False)
class ReadMap:
    """A map on its own pixels. `to_jy_sr` is the size of its `unit`, if it is an intensity."""

    values: Pixels
    transfer: Array
    tracer: Tracer | None
    unit: str
    to_jy_sr: float | None

    @property
    def nside(self) -> int:
        return healpix.nside_of(self.values)


@dataclass(frozen=True, eq=False)
class Inputs:
    frame: Frame | None
    maps: Mapping[str, ReadMap]
    mask: Array
    footprints: Mapping[str, Footprint]
    tracers: Mapping[str, Overdensity]
    synthetic: bool


def read_inputs(config: MapConfig, folder: Path, report: Report) -> Inputs:
    report("Reading the maps", None)
    skies, completeness = {}, {}
    for name, section in config.maps.items():
        with located(f"maps.{name}"):
            skies[name] = section.read(folder)
    with located("masks"):
        masks = [_read_mask(section, folder) for section in config.masks]
    for name, catalogue in config.catalogues.items():
        with located(f"catalogues.{name}.completeness"):
            completeness[name] = _read_completeness(catalogue, folder)
    synthetic = any(sky.synthetic for sky in (*skies.values(), *masks, *completeness.values()))
    files = [section.file for section in (*config.maps.values(), *config.masks)]
    frames = [sky.frame for sky in (*skies.values(), *masks)]
    frame = _common_frame(dict(zip(files, frames, strict=True)), config.frame, bool(completeness))
    nside, counting = _resolutions(config, skies, completeness)

    report("Joining the masks", None)
    maps, mask = {}, np.ones(12 * nside**2)
    for name, section in config.maps.items():
        with located(f"maps.{name}"):
            maps[name] = _described(_without_weights(skies.pop(name), section, masks), section, nside, folder)
    for mask_section in config.masks:
        mask *= apodise(mask_at(masks.pop(0).values, nside), mask_section.apodise_deg)
    if not mask.any():
        raise InputError("masks: together they are empty, with no pixel that all of them keep")
    for name, section in config.maps.items():
        if (missing := np.isnan(maps[name].values)).any():
            mask *= apodise(mask_at((~missing).astype(np.float32), nside), section.apodise_deg)
        if not mask.any():
            raise InputError(f"maps.{name}: the mask is empty once this map's bad pixels join it")
    for name, section in config.maps.items():
        with located(f"maps.{name}"):
            _check_unmasked(maps[name].values, mask, section)

    footprints, tracers = {}, {}
    for name, catalogue in config.catalogues.items():
        report(f"Counting {name}", None)
        with located(f"catalogues.{name}"):
            objects = catalogue.read(folder)
            frame = frame or completeness[name].frame or "equatorial"
            limits = catalogue.min_completeness, catalogue.apodise_deg
            footprints[name] = Footprint.of(completeness.pop(name), counting[name], frame, *limits)
            tracers[name] = overdensity(objects, footprints[name])
            synthetic |= objects.synthetic
    return Inputs(frame, maps, mask, footprints, tracers, synthetic)


def _check_unmasked(values: Pixels, mask: Array, section: MapSection) -> None:
    """Refuse a map whose unmasked pixels hold a code for no data, which would count as sky."""
    kept = values[healpix.resized((mask > 0).astype(np.float32), healpix.nside_of(values)) > 0]
    if (lowest := kept.min()) == kept.max():
        raise InputError("the map is constant where it is not masked")
    if section.blank is not None:
        return
    # A template can be cut off at zero.
    zeros = 0 if section.kind == "template" else np.count_nonzero(kept == 0)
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


def _read_mask(section: MaskSection, folder: Path) -> SkyMap:
    mask = section.read(folder)
    np.nan_to_num(mask.values, copy=False)
    if mask.values.min() < -1e-6 * mask.values.max():  # more than the rounding of a smoothed mask
        raise InputError(f"{section.file}: a mask holds weights, but this goes down to {mask.values.min():g}")
    if not mask.values.max() > 0:
        raise InputError(f"{section.file}: the mask is empty: it is zero everywhere")
    np.maximum(mask.values, 0, out=mask.values)
    return mask


def _read_completeness(section: CatalogueSection, folder: Path) -> SkyMap:
    completeness = section.completeness_file.read(folder)
    if completeness.frame is None:
        raise InputError(
            f"{section.completeness_file.file} has no COORDSYS; give its frame, as in "
            'completeness = { file = "...", frame = "equatorial" }'
        )
    return completeness


def _common_frame(frames: Mapping[str, Frame | None], default: Frame | None, needed: bool) -> Frame | None:
    """Maps and their masks are never rotated, since that would smooth them."""
    stated = {f"{file} is": frame for file, frame in frames.items() if frame}
    stated |= {"the config's frame is": default} if default else {}
    first, frame = next(iter(stated.items()), ("", None))
    for other in (other for other in stated if stated[other] != frame):
        note = " (the letter E means ecliptic; equatorial is C)" * ("ecliptic" in stated.values())
        raise InputError(f"{first} {frame}, but {other} {stated[other]}{note}; they must share a frame")
    for file in (file for file in frames if not (frames[file] or default) and (stated or needed)):
        likely = frame or "galactic"
        raise InputError(
            f'{file} has no COORDSYS; if it is {likely}, say so with frame = "{likely}" at the top'
        )
    return frame


def _resolutions(
    config: MapConfig, maps: Mapping[str, SkyMap], completeness: Mapping[str, SkyMap]
) -> tuple[int, dict[str, int]]:
    """The nside of the maps' mask and of each catalogue's counts, once bins and memory are known to allow."""
    skies, spectra = maps or completeness, config.spectra
    coarsest = min(skies, key=lambda name: skies[name].nside)
    nside = skies[coarsest].nside if spectra.nside is None else spectra.nside
    with located("spectra"):
        healpix.check_nside(nside)
        if maps and nside > skies[coarsest].nside:
            raise InputError(f"nside is {nside}, but the map '{coarsest}' has only {skies[coarsest].nside}")
    mixed = spectra.nside is None and len({sky.nside for sky in skies.values()}) > 1
    with located(f"spectra, at the resolution of '{coarsest}'" if mixed else "spectra"):
        bins = MultipoleBins.around(spectra.ell_edges, nside, spectra.ell_max)
    counting, enough = {}, counting_nside(nside, int(bins.ell_edges[-1]) - 1)
    for name, section in config.catalogues.items():
        # The configs of 0.2.0's mocks do not name the pixels that their objects were drawn in.
        usual = max(nside, completeness[name].nside) if completeness[name].synthetic else enough
        counting[name] = usual if section.nside is None else section.nside
        with located(f"catalogues.{name}"):
            healpix.check_nside(counting[name])
            if counting[name] < nside:
                raise InputError(f"nside is {counting[name]}, below the measurement's {nside}")
    sizes = [sky.nside for sky in maps.values()]
    masks = len(set(sizes)) + len(counting)
    transforms = max(len(sizes) + len(counting), masks * (masks + 1) // 2)
    pixel_bytes = [(4, sizes), (8, {nside, *sizes}), (20, counting.values())]
    pixel_bytes.append((32, [max([*sizes, *counting.values()])]))
    needed = sum(size * 12 * each**2 for size, nsides in pixel_bytes for each in nsides)
    needed += bins.ell_max**2 * (8 * transforms + 12)
    require_memory(needed, "this measurement", "lower spectra.nside, or end spectra.ell_edges sooner")
    return nside, counting


def _without_weights(sky: SkyMap, section: MapSection, masks: list[SkyMap]) -> SkyMap:
    """The map as it was before it was multiplied by the masks' files, if it has been."""
    alike = bool(masks) and all(mask.nside == sky.nside for mask in masks)
    if section.weighted and not alike:
        raise InputError("weighted: the map was multiplied by the masks, so they must be given, at its nside")
    if section.weighted is False or not alike:
        return sky
    step = 1 if section.weighted else max(1, sky.nside // 64) | 1
    values, weights = sky.values[::step], np.prod([mask.values[::step] for mask in masks], axis=0)
    if section.weighted:
        return replace(sky, values=unweighted(values, weights))
    edge, middle = (weights > 0) & (weights < 0.3 * weights.max()), weights > 0.8 * weights.max()
    blank = not np.nan_to_num(values[weights == 0]).any()
    if blank and edge.sum() > 20 and np.median(abs(values[edge])) < 0.4 * np.nanmedian(abs(values[middle])):
        raise InputError(
            "the map fades where the mask does, as if it were multiplied by it already; "
            "say whether it was, with weighted = true or false"
        )
    return sky


def _described(sky: SkyMap, section: MapSection, nside: int, folder: Path) -> ReadMap:
    sky = replace(sky, values=healpix.without_repeats(sky.values, nside))
    beam = section.beam_transfer(folder, 3 * nside)
    transfer = beam * healpix.pixel_window(sky.nside, beam.size - 1) if section.pixel_window else beam
    if band := section.band(folder):
        with located(section.file):
            unit, size = intensity_unit(sky.unit, section.unit)
        values = sky.values if size == 1 else sky.values.astype(float) * size
        return ReadMap(values, transfer, Tracer.of_band(band), unit, band.unit_in_jy_sr(unit))
    if section.kind != "template" and not is_pure_number(sky.unit):
        raise InputError(f"the file is in {sky.unit}, but a {section.kind} map has no unit")
    tracer = None if section.kind == "template" else Tracer(section.kind)
    return ReadMap(sky.values, transfer, tracer, sky.unit, None)
