from dataclasses import replace

import numpy as np
import pytest

from faintline.core.errors import InputError
from faintline.physics import haloes
from faintline.simulation import Geometry, MockSky, SkyModel
from faintline.simulation.continuum import continuum_flux

GEOMETRY = Geometry.regular((151, 151), pixel_arcsec=10, channel_GHz=4)
NEAR_Z_2 = SkyModel(z_range=(2.0, 2.2))


def dwarf_sums(sky):
    """Sums over the galaxies below 1e8 Msun, whose fluxes have no long tail."""
    dwarfs = sky.catalogue[sky.catalogue["Mstar"] < 1e8]
    z = np.asarray(dwarfs["redshift"])
    sums = [np.sum(dwarfs["weight"]) if "weight" in dwarfs.columns else z.size]
    sums += [np.sum(dwarfs[name]) for name in ("ICO87", "ICI21", "ICII_de_Looze")]
    sums.append(continuum_flux(dwarfs, sky.model.dust, 250).sum())
    if sky.model.clustering.enabled:
        sums.append(np.sum(dwarfs["ICO87"] * haloes.halo_bias(sky.model.cosmology, dwarfs["Mhost"], z)))
    return np.array(sums, float)


@pytest.mark.parametrize("clustered", [True, False])
def test_a_few_dwarfs_give_the_number_flux_and_bias_of_all(clustered):
    model = NEAR_Z_2.changed({"clustering.enabled": clustered})
    models, sums = (model, model.reduced_for(GEOMETRY, [0])), []
    for seed in range(1, 7):
        full, thin = (MockSky.draw(GEOMETRY, each, seed, threads=1) for each in models)
        sums.append([dwarf_sums(full), dwarf_sums(thin)])
    assert len(thin.catalogue) < 0.8 * len(full.catalogue)
    # A seed fixes the density fields. The shot noise can reach 5% in one field, so six are added.
    expected, found = np.sum(sums, axis=0)
    assert found == pytest.approx(expected, rel=0.04)
    assert (thin.catalogue["weight"][thin.bright] == 1).all()


def test_thinning_adds_little_poisson_power():
    sky = MockSky.draw(GEOMETRY, NEAR_Z_2.reduced_for(GEOMETRY, [0]), 1, threads=1)
    faint = sky.catalogue[~sky.bright]
    squares = np.asarray(faint["ICO87"], float) ** 2
    assert 1 < squares.sum() / np.sum(squares / faint["weight"]) < 1.02  # what the manual promises


@pytest.mark.parametrize(("nu_GHz", "z"), [(305, 921.8 / 123 - 1), (237, 1900.54 / 235 - 1), (125, 10)])
def test_the_cone_ends_just_past_the_farthest_line(nu_GHz, z):
    model = SkyModel().reduced_for(GEOMETRY, [45, GEOMETRY.channel(nu_GHz)])
    assert z <= model.z_range[1] < z + 0.1


def test_bad_reductions_are_refused():
    with pytest.raises(InputError, match="one or more channels"):
        SkyModel().reduced_for(GEOMETRY, [])
    with pytest.raises(InputError, match="dex = 0 is outside"):
        SkyModel().reduced_for(GEOMETRY, [0], dex=0)


def test_drawn_pixels_are_those_of_the_sky_coordinates(sky):
    np.testing.assert_array_equal(sky.pixel, replace(sky).pixel)
