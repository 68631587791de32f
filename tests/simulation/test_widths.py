from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from scipy.stats import norm

from faintline.config.mock_sky import SkySection
from faintline.core.errors import InputError
from faintline.core.identity import Identity
from faintline.physics.lines import MOCK_LINES
from faintline.simulation import Geometry, LineWidths, MockSky, SkyModel, complete_catalogue
from faintline.simulation.components import others_than

SINGLE = 2e-6  # the rounding of a few dozen single-precision sums
WIDE = SkyModel().changed({"widths.fwhm_km_s": 300})


@pytest.mark.parametrize("channel_GHz", [0.01, 0.2, 2.0])
@pytest.mark.parametrize(("log10_M", "fwhm"), [(10.5, 300), (6.5, 30)])
def test_a_line_is_a_gaussian_that_keeps_its_flux(channel_GHz, log10_M, fwhm):
    centre = 300.905
    galaxy = {"redshift": 1900.54 / centre - 1, "ra": 150.119, "dec": 2.206, "Mstar": 10**log10_M}
    catalogue = complete_catalogue(Table([galaxy | {"ICII_de_Looze": 2.0}]), WIDE, 1)
    geometry = Geometry.regular((3, 3), band_GHz=(298, 304), channel_GHz=channel_GHz)
    spectrum = MockSky(catalogue, geometry, WIDE).cube("CII").data.sum(axis=(1, 2), dtype=float)
    Jy_km_s = spectrum * geometry.pixel_sr * channel_GHz / centre * 299792.458
    assert Jy_km_s.sum() == pytest.approx(2, rel=SINGLE)
    low, high = norm(centre, centre * fwhm / 299792.458 / np.sqrt(8 * np.log(2))).cdf(geometry.channel_edges)
    np.testing.assert_allclose(Jy_km_s, 2 * (high - low), atol=2 * SINGLE)  # also covers the cut wings


def test_every_galaxy_that_reaches_a_channel_is_in_it(sky):
    wide = replace(sky, model=WIDE)
    nu = 461.0407682 / (1 + np.asarray(sky.catalogue["redshift"]))
    fwhm = 300 * (np.asarray(sky.catalogue["Mstar"], float) / 10**10.5) ** 0.25
    profile = norm(nu, nu * fwhm / 299792.458 / np.sqrt(8 * np.log(2)))
    whole = np.asarray(sky.catalogue["ICO43"]) * nu / 299792.458 / 4
    for channel in (0, 20, 45):
        centre = sky.geometry.frequencies[channel]
        expected = whole * (profile.cdf(centre + 2) - profile.cdf(centre - 2))
        rows, flux = wide.sources(channel, "CO43")
        assert (np.abs(np.bincount(rows, flux, nu.size) - expected) <= 1e-6 * whole).all()  # the cut wings
        for name in ("CO43", "faint"):
            mean = wide.map(channel, name).mean(dtype=float)
            assert mean == pytest.approx(wide.levels(channel, name)[0], rel=SINGLE)


def test_widths_are_set_in_configs_and_older_work_had_none():
    section = SkySection.model_validate({"widths": {"fwhm_km_s": 300}})
    assert section.build(WIDE.cosmology, Path()) == WIDE
    today = Identity({"sky": SkySection()})
    stored = {name: value for name, value in today.entries.items() if "widths" not in name}
    assert not today.changes_since(stored)
    assert "sky.widths.fwhm_km_s" in Identity({"sky": section}).changes_since(stored)
    with pytest.raises(InputError, match="fwhm_km_s = -1"):
        LineWidths(-1)


def test_a_line_and_the_others_make_the_sky(sky):
    for line in MOCK_LINES:
        parts = sky.map(30, f"continuum + {others_than(line)}") + sky.map(30, line)
        np.testing.assert_allclose(parts, sky.map(30, "sky"), rtol=SINGLE)
    with pytest.raises(InputError, match="unknown line 'OIII88'"):
        others_than("OIII88")
