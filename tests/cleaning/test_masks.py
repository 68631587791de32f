import numpy as np
import pytest

from faintline.cleaning import Interlopers, scatter_redshifts
from faintline.core.errors import InputError
from faintline.records.cubes import Geometry

FIELD = Geometry.regular((60, 80))
TOP = FIELD.channel(305)


def galaxies(y, x, redshift, mass=1e11, field=FIELD):
    ra, dec = field.sky_coordinates(np.atleast_1d(y), np.atleast_1d(x))
    return {"ra": ra, "dec": dec, "redshift": redshift + 0 * ra, "Mstar": mass + 0 * ra}


@pytest.mark.parametrize("radius", [1.5, 2, 2.5, 3])
def test_a_disc_hides_the_flux_that_a_gaussian_beam_has_inside_it(radius):
    fine = Geometry.regular((151, 151), pixel_arcsec=0.5)
    source = Interlopers.from_catalogue(galaxies(75.3, 74.6, 4 * 115.271208 / 305 - 1, field=fine), fine)
    y, x = np.indices(fine.shape)
    flux = np.exp(-((y - 75.3) ** 2 + (x - 74.6) ** 2) / (2 * (20.61 / 2.3548 / 0.5) ** 2))
    hidden = flux[~source.mask(TOP, radius)].sum() / flux.sum()
    assert hidden == pytest.approx(1 - np.exp(-(radius**2) / 2), abs=2e-3)  # the disc's ragged rim


def test_every_line_is_masked_in_its_own_channel_and_nowhere_else():
    source = Interlopers.from_catalogue(galaxies(30, 40, 2.1), FIELD)
    masked = [nu for channel, nu in enumerate(FIELD.frequencies) if not source.mask(channel).all()]
    rest = [*(115.271208 * np.arange(4, 9)), 492.16, 809.34]
    assert masked == sorted(np.round(np.divide(rest, 3.1)))


def test_only_galaxies_above_the_limit_of_their_redshift_are_masked():
    catalogue = galaxies(
        [10, 20, 30, 40], [10] * 4, np.array([0.3, 0.5, 0.5, 5]), 10 ** np.array([8.2, 8.6, 8.8, 11])
    )
    np.testing.assert_allclose(Interlopers.from_catalogue(catalogue, FIELD).y, [10, 30])
    assert Interlopers.from_catalogue(catalogue, FIELD, None).y.size == 4


def test_discs_reach_in_from_outside_and_wrap_only_when_asked():
    sources = Interlopers.from_catalogue(galaxies([0, 30], [40, -3], 4 * 115.271208 / 305 - 1), FIELD)
    plain, wrapped = sources.mask(TOP), sources.mask(TOP, periodic=True)
    assert not plain[30, 0] and not plain[0, 40] and plain[-1].all() and plain[:, -1].all()
    assert not wrapped[-1, 40]


def test_unclustered_sources_cover_the_area_that_poisson_statistics_give():
    rng, field = np.random.default_rng(0), Geometry.regular((400, 400))
    catalogue = galaxies(*rng.uniform(-0.5, 399.5, (2, 1000)), 4 * 115.271208 / 305 - 1, field=field)
    mask = Interlopers.from_catalogue(catalogue, field).mask(TOP, periodic=True)
    assert mask.mean() == pytest.approx(np.exp(-1000 * np.pi * (3 * 8.752 / 5) ** 2 / 400**2), abs=0.01)


@pytest.mark.parametrize(("widening", "caught"), [(1, 0.683), (2, 0.954), (3, 0.997)])
def test_widening_catches_the_gaussian_share_of_misplaced_lines(widening, caught):
    true = np.full(4000, 4 * 115.271208 / 305 - 1)
    reported = scatter_redshifts(true, 0.025, np.random.default_rng(1))
    sources = Interlopers.from_catalogue(galaxies(true + 9, true + 9, reported), FIELD, redshift_error=0.025)
    # The channel's own half width adds 0.07 errors to the reach.
    assert sources.in_channel(TOP, widening, [4 * 115.271208]).mean() == pytest.approx(
        caught, abs=0.045 / widening
    )
    assert sources.in_channel(TOP, 0).mean() < 0.07


def test_a_catalogue_that_misses_the_cube_or_the_limits_is_named():
    catalogue = galaxies(30, 40, 1.0)
    with pytest.raises(InputError, match=r"misses the cube.*RA 10\.0079.*about RA 150\.1190"):
        Interlopers.from_catalogue(catalogue | {"ra": catalogue["ra"] / 15}, FIELD)
    with pytest.raises(InputError, match="reaches the stellar-mass limits"):
        Interlopers.from_catalogue(galaxies(30, 40, 1.0, 1e8), FIELD)
