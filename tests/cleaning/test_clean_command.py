from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from fits_cubes import LAYOUTS, intensities, save

from faintline import InputError
from faintline.cleaning import arpls, clean_cube, continuum, pca
from faintline.io.cube_reader import open_cube, read_cube
from faintline.records.cubes import Facts
from faintline.workflows.clean import clean

SKY = intensities()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_lines_and_keeps_its_header(layout, command, monkeypatch):
    monkeypatch.setattr(continuum, "SLAB_VOXELS", 24 * 7 * 4)
    fits.HDUList(LAYOUTS[layout](SKY)).writeto("cube.fits", checksum=True)
    assert command("clean", "cube.fits", "--lam", 10, "--save-continuum")[0] == 0
    lines, base = (read_cube(f"chains/cube/cube_{part}.fits").data for part in ("lines", "continuum"))
    np.testing.assert_allclose(lines, SKY - arpls(SKY, 10), atol=0.01)  # a ten-thousandth of the noise
    np.testing.assert_allclose(lines + base, SKY, rtol=1e-7)
    with fits.open("cube.fits") as before, fits.open("chains/cube/cube_lines.fits", checksum=True) as after:
        after.verify("exception")
        assert len(after) == len(before)
        for old, new in zip(before, after, strict=True):
            kept = set(old.header) - {"BITPIX", "BSCALE", "BZERO", "CHECKSUM", "DATASUM"}
            assert {key: new.header[key] for key in kept} == {key: old.header[key] for key in kept}
            if "lam = 10" not in str(new.header.get("HISTORY")):
                np.testing.assert_array_equal(new.data, old.data)


def test_pca_in_slabs_with_flags(command, monkeypatch):
    monkeypatch.setattr(continuum, "SLAB_VOXELS", 24 * 7)
    data = SKY.astype("f4")
    data[4] = data[:, 0] = np.nan
    status, out, _ = command("clean", save("cube.fits", data), "--method", "PCA", "-o", "out.fits")
    assert status == 0 and "20.1% of the voxels are flagged" in out
    assert fits.getheader("out.fits")["BITPIX"] == -32
    np.testing.assert_allclose(fits.getdata("out.fits"), data - pca(data), atol=0.02)


def test_by_default_lam_is_chosen_and_the_line_survives(command):
    status, out, _ = command("clean", save("cube.fits.gz", SKY))
    assert status == 0 and "chosen by cross-validation" in out
    assert fits.getdata("chains/cube/cube_lines.fits")[10].mean() == pytest.approx(3e4, abs=100)


@pytest.mark.parametrize("method", ["arpls", "pca"])
def test_python_cleans_a_cube_as_the_command_cleans_its_file(method, command, monkeypatch):
    monkeypatch.setattr(continuum, "SLAB_VOXELS", 24 * 7 * 2)
    data = SKY.astype("f4")
    data[4] = data[:, 0] = 0
    data[7, 3, 3] = np.inf
    _, printed, _ = command("clean", save("cube.fits", data), "--method", method, "--save-continuum")
    cube = replace(read_cube("cube.fits"), data=data.copy())
    cleaned = clean_cube(cube, method)
    np.testing.assert_array_equal(cleaned.lines.data, fits.getdata("chains/cube/cube_lines.fits"))
    np.testing.assert_array_equal(cleaned.continuum.data, fits.getdata("chains/cube/cube_continuum.fits"))
    np.testing.assert_array_equal(cube.data, data)
    assert printed.startswith(str(cleaned)) and len(repr(cleaned)) < 80
    dark = clean_cube(replace(cube, facts=Facts(zeros_are_data=True)), lam=10)
    assert dark.flagged_fraction == 1 / data.size and not dark.lam_was_chosen


def test_nothing_is_lost(command, tmp_path):
    original = (path := save(tmp_path / "cube.fits", SKY)).read_bytes()
    status, _, error = command("clean", path, "-o", "cube.fits", "--force")
    assert status == 2 and "is an input" in error and path.read_bytes() == original
    (tmp_path / "out.fits").write_text("precious")
    assert "--force" in command("clean", path, "-o", "out.fits")[2]
    blank = save("blank.fits", SKY * np.nan)
    status, _, error = command("clean", blank, "-o", "out.fits", "--force", "--lam", 1)
    assert status == 2 and "every spectrum is blank" in error
    assert (tmp_path / "out.fits").read_text() == "precious" and not list(tmp_path.glob(".*partial"))


def test_a_result_that_appears_during_the_run_is_kept(command, tmp_path):
    def rival(*_):
        (tmp_path / "out.fits").write_text("precious")

    with pytest.raises(InputError, match="already exists"):
        clean(save(tmp_path / "cube.fits", SKY), tmp_path / "out.fits", lam=1, report=rival)
    assert (tmp_path / "out.fits").read_text() == "precious" and not list(tmp_path.glob(".*partial"))


def test_the_output_has_no_holes_for_a_full_disk_to_refuse(tmp_path):
    cube = save(tmp_path / "cube.fits", np.tile(SKY, (1, 8, 8)))
    with open_cube(cube) as source, source.writer(tmp_path / "out.fits", []):
        claimed = next(tmp_path.glob(".*partial")).stat()
    assert getattr(claimed, "st_blocks", claimed.st_size) * 512 >= claimed.st_size


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SKY[:2], ["--lam", 1], "at least 3 channels"),
        (SKY, ["--lam", -1], "lam must lie"),
        (SKY, ["--lam", 1, "--method", "pca"], "lam belongs to arPLS"),
        (SKY, ["--components", 3], "components belongs to PCA"),
        (SKY, ["--hdu", "SCI"], "no extension 'SCI'"),
        (SKY, ["--beam", 20, "--dish", 12], "either"),
        (SKY * 0 + 1, [], "lam cannot be chosen"),
        (SKY * np.nan, [], "lam cannot be chosen"),
    ],
)
def test_bad_input_is_named(data, options, message, command):
    status, _, error = command("clean", save("cube.fits", data), *options)
    assert status == 2 and "cube.fits" in error and message in error
