"""Mock spheres whose galaxies give a line its light."""

import numpy as np
import pytest
from line_cases import sky_for

from faintline import InputError
from faintline.physics.instruments import Instrument
from faintline.physics.milky_way import MilkyWay
from faintline.physics.units import SKY_DEG2
from faintline.pipeline.sphere_mocks import mock_sphere
from faintline.records import healpix
from faintline.simulation.sphere_survey import MockCatalogue, SphereSurvey
from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution

NSIDE, OBJECTS = 32, 1_000


@pytest.mark.slow
def test_a_channel_holds_the_light_of_the_objects_that_are_drawn():
    galaxies = Galaxies(RedshiftDistribution.tophat(0.995, 1.005), 1.4, density_per_deg2=OBJECTS / SKY_DEG2)
    sky = sky_for("cii_delooze", {"a": Intensity(Band.top_hat(950.27, 4.4)), "gal": galaxies})[0]
    catalogues = {"gal": MockCatalogue(OBJECTS, round(SKY_DEG2))}
    survey = SphereSurvey(
        NSIDE, {"a": Instrument()}, catalogues, MilkyWay(power=1e-9), cmb=False, point_sources=0
    )
    values = {"log10_L0": -30, "share_CII_gal": 0.01}
    drawn = mock_sphere(sky, survey, **values)

    objects = drawn.catalogues["gal"].objects
    galactic = healpix.rotation("equatorial", "galactic") @ healpix.unit_vectors(objects.ra, objects.dec)
    counts = np.bincount(healpix.pixels_at(NSIDE, galactic), objects.weight, 12 * NSIDE**2)
    fields = drawn.maps["a"].sky_map.values, counts / counts.mean() - 1
    measured = healpix.cross_spectra([healpix.analyse(each, 63) for each in fields])[0]
    ell = np.arange(10, 64)
    measured = (measured / healpix.pixel_window(NSIDE, 63) ** 2)[:, ell]
    model = sky.spectra([("a", "a"), ("a", "gal")], ell, **values)
    clustering = sky.spectra([("a", "gal")], ell, line_shot_noise=False, **values)[0]
    assert (model[1] > 1.7 * clustering).all()
    # 4,000 modes give the two spectra to 2% and 5%.
    np.testing.assert_allclose(np.average(measured / model, axis=1, weights=ell), 1, atol=0.12)

    with pytest.raises(InputError, match="too many objects"):
        mock_sphere(sky, survey, **values | {"share_CII_gal": 1.0})
