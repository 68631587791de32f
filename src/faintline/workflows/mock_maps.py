"""`faintline mock` for a `[mock]`: HEALPix maps and catalogues, and a config that measures them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline.config.drawn import point_at, truth_note, whole_truth, write_drawn
from faintline.config.maps import BAND_KEYS, MEASURED
from faintline.config.mock_maps import MockMapsConfig
from faintline.config.paths import inputs_of
from faintline.config.schema import read_config
from faintline.config.tables import TableKeys
from faintline.core.errors import located
from faintline.core.files import FilePath
from faintline.core.output import writing
from faintline.core.work import stream
from faintline.io.objects import write_objects
from faintline.io.sky_maps import write_map
from faintline.io.stored import write_toml
from faintline.pipeline.sphere_mocks import APODISATION_DEG, GALACTIC_APODISATION_DEG, observe
from faintline.simulation.sphere_sky import MockSphere


def mock_maps(
    path: FilePath,
    folder: FilePath,
    truth: Mapping[str, float],
    *,
    seed: int | None = None,
    force: bool = False,
) -> tuple[Path, dict[str, float]]:
    """Draw the config at `path` into `folder`. Returns the new config and the whole truth.

    Parameters that `truth` leaves out are at their start. The data of the config's own likelihoods, such as
    mean levels, are drawn again. `seed` is by default the sampler's, and `force` replaces an earlier mock.
    """
    path, folder = Path(path), Path(folder)
    config = read_config(path, MockMapsConfig)
    seed = config.sampler.seed if seed is None else seed
    with located(path):
        config.check_measurement()
        sphere, analysis = config.build_mock(path.parent, truth)
    drawn = analysis.mock(stream(seed, "other data", 0), **truth)
    others = {name: each.data for name, each in drawn.items() if name != MEASURED}
    target = folder / f"{path.stem}_mock.toml"
    table = _measuring_config(config, sphere, path.parent, folder)
    truth = whole_truth(analysis, truth)
    note = truth_note(truth, seed)
    files = point_at(table["likelihoods"], others, target)
    for section in (*table["maps"].values(), *table["catalogues"].values(), *table["masks"]):
        files += [section[key] for key in ("file", "completeness") if key in section]
    with writing(folder, inputs_of(config, path), force=force, last=target.name) as output:
        output.claim([target.name, *files])
        stage = output.stage
        mock = observe(analysis.sky, sphere, seed)
        for name, each in mock.maps.items():
            unit = config.mock.maps[name].unit
            values = each.sky_map.values / np.float32(sphere.bands[name].unit_in_jy_sr(unit))
            write_map(stage / table["maps"][name]["file"], replace(each.sky_map, values=values, unit=unit))
        for mask, section in zip(mock.masks, table["masks"], strict=True):
            write_map(stage / section["file"], mask.sky_map)
        for name, catalogue in mock.catalogues.items():
            write_objects(stage / table["catalogues"][name]["file"], catalogue.objects)
            write_map(stage / table["catalogues"][name]["completeness"], catalogue.completeness)
        write_drawn(others, stage / target.name, note)
        write_toml(stage / target.name, table, f"A measurement of SYNTHETIC DATA, and its fit. {note}")
    return target, truth


def _measuring_config(
    config: MockMapsConfig, sphere: MockSphere, source: Path, folder: Path
) -> dict[str, Any]:
    """Bands move from `[fields]` to `[maps]`, and n(z) is left to the catalogues, as for real data."""
    fit = config.fit_tables(source, folder)
    maps, catalogues = {}, {}
    for name, each in config.mock.maps.items():
        field = fit["fields"][name]
        maps[name] = {"file": f"map_{name}.fits", "beam_fwhm_arcmin": each.beam_fwhm_arcmin}
        if field["kind"] == "template":
            maps[name] |= {"kind": "template", "reference": field["reference"]}
            maps[name]["scale"] = sphere.bands[name].unit_in_jy_sr(each.unit)
        else:
            maps[name] |= {key: field.pop(key) for key in BAND_KEYS if key in field}
    for name in config.mock.catalogues:
        for key in ("nz", *TableKeys.model_fields):
            fit["fields"][name].pop(key, None)
        files = {"file": f"catalogue_{name}.fits", "completeness": f"completeness_{name}.fits"}
        catalogues[name] = files | {"apodise_deg": APODISATION_DEG, "nside": config.mock.nside}
    masks = [
        {"file": "mask_galaxy.fits", "apodise_deg": GALACTIC_APODISATION_DEG},
        {"file": "mask_sources.fits", "apodise_deg": APODISATION_DEG},
    ]
    passed = config.model_dump(include={"spectra", "cleaned"}, exclude_none=True)
    return {"maps": maps, "catalogues": catalogues, "masks": masks} | passed | fit
