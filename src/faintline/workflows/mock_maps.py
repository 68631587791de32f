"""`faintline mock` for a `[mock]`: HEALPix maps and catalogues, and a config that measures them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from faintline.config.maps import BAND_KEYS, MEASURED
from faintline.config.mock_maps import MockMapsConfig
from faintline.config.paths import inputs_of
from faintline.config.schema import read_config
from faintline.config.tables import TableKeys
from faintline.core.errors import located
from faintline.core.output import writing
from faintline.core.work import stream
from faintline.io.objects import write_objects
from faintline.io.sky_maps import write_map
from faintline.io.stored import write_toml
from faintline.records.healpix import SkyMap
from faintline.workflows.drawn import point_at, truth_note, whole_truth, write_drawn

GALACTIC_APODISATION_DEG, APODISATION_DEG = 2.0, 0.5  # those of Switzer et al. 2019


def mock_maps(
    path: Path,
    folder: Path,
    truth: Mapping[str, float],
    *,
    seed: int | None = None,
    force: bool = False,
) -> tuple[Path, dict[str, float]]:
    """Draw at `truth`, with other parameters at their start. Returns the new config and the whole truth.

    The data of the config's own likelihoods, such as mean levels, are drawn again at the same truth.
    """
    config = read_config(path, MockMapsConfig)
    seed = config.sampler.seed if seed is None else seed
    with located(path):
        config.check_measurement()
        sphere, analysis = config.build_mock(path.parent, truth)
    drawn = analysis.mock(stream(seed, "other data", 0), **truth)
    others = {name: each.data for name, each in drawn.items() if name != MEASURED}
    target, table = folder / f"{path.stem}_mock.toml", _measuring_config(config, path.parent, folder)
    truth = whole_truth(analysis, truth)
    note, files = truth_note(truth, seed), point_at(table["likelihoods"], others, target)
    for section in (*table["maps"].values(), *table["catalogues"].values(), *table["masks"]):
        files += [section[key] for key in ("file", "completeness") if key in section]
    with writing(folder, inputs_of(config, path), force=force, last=target.name) as output:
        output.claim([target.name, *files])
        stage = output.stage
        survey, (maps, catalogues) = sphere.survey, sphere.draw(seed)
        for name, values in maps.items():
            unit = config.mock.maps[name].unit
            size = np.float32(survey.maps[name].band.unit_in_jy_sr(unit))
            write_map(stage / table["maps"][name]["file"], SkyMap(values / size, "galactic", unit, True))
        for mask, section in zip((survey.galactic_mask(), survey.source_mask()), table["masks"], strict=True):
            write_map(stage / section["file"], SkyMap(mask, "galactic", synthetic=True))
        for name, objects in catalogues.items():
            write_objects(stage / table["catalogues"][name]["file"], objects)
            write_map(stage / table["catalogues"][name]["completeness"], sphere.completeness[name])
        write_drawn(others, stage / target.name, note)
        write_toml(stage / target.name, table, f"A measurement of SYNTHETIC DATA, and its fit. {note}")
    return target, truth


def _measuring_config(config: MockMapsConfig, source: Path, folder: Path) -> dict[str, Any]:
    """Bands move from `[fields]` to `[maps]`, and n(z) is left to the catalogues, as for real data."""
    fit, maps, catalogues = config.fit_tables(source, folder), {}, {}
    for name, each in config.mock.maps.items():
        field = fit["fields"][name]
        maps[name] = {"file": f"map_{name}.fits", "beam_fwhm_arcmin": each.beam_fwhm_arcmin}
        if field["kind"] == "template":
            maps[name] |= {"kind": "template", "reference": field["reference"]}
            reference = config.fields[field["reference"]].build(source)
            maps[name]["scale"] = reference.band.unit_in_jy_sr(each.unit)  # type: ignore[union-attr]
        else:
            maps[name] |= {key: field.pop(key) for key in BAND_KEYS if key in field}
    for name in config.mock.catalogues:
        for key in ("nz", *TableKeys.model_fields):
            fit["fields"][name].pop(key, None)
        files = {"file": f"catalogue_{name}.fits", "completeness": f"completeness_{name}.fits"}
        # Objects fall evenly within the mock's pixels, so finer ones would find their clustering smoothed.
        catalogues[name] = files | {"apodise_deg": APODISATION_DEG, "nside": config.mock.nside}
    masks = [
        {"file": "mask_galaxy.fits", "apodise_deg": GALACTIC_APODISATION_DEG},
        {"file": "mask_sources.fits", "apodise_deg": APODISATION_DEG},
    ]
    passed = config.model_dump(include={"spectra", "cleaned"}, exclude_none=True)
    return {"maps": maps, "catalogues": catalogues, "masks": masks} | passed | fit
