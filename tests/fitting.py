"""Builders that the tests of the fitting chain share."""

from pathlib import Path

import numpy as np

from faintline import Analysis
from faintline.likelihoods import BandpowerLikelihood, Bandpowers, Tomography, TomographyLikelihood, Windows
from faintline.theory import Band, ComptonY, Cosmology, Galaxies, Intensity, RedshiftDistribution, Sky

ROOT = Path(__file__).parents[1]
CONFIGS = ROOT / "configs"
COSMOLOGY = Cosmology(m_nu=0.0)
TRACERS = {
    "qso": Galaxies(RedshiftDistribution.gaussian(2.4, 0.35, 2.0, 3.2), 3.5),
    "lrg": Galaxies(RedshiftDistribution.gaussian(0.55, 0.07, 0.43, 0.7), 2.1),
}


def reference(name):
    path = Path(__file__).with_name("reference") / f"{name}.csv"
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


def sky_of(band=Band.planck, **fields):
    """Fields p217 to p857, y, qso and lrg, and any others."""
    bands = {f"p{nu}": Intensity(band(nu)) for nu in (217, 353, 545, 857)}
    return Sky(bands | {"y": ComptonY()} | TRACERS | fields, COSMOLOGY)


def spectra(pairs, ell, **options):
    """A likelihood of blank bandpowers: every pair at every multipole."""
    first, second = np.repeat(np.array(pairs), len(ell), axis=0).T
    ones = np.ones(first.size)
    windows = Windows.at(np.tile(ell, len(pairs)))
    data = Bandpowers(field1=first, field2=second, windows=windows, value=ones, covariance=ones)
    return BandpowerLikelihood(data, **options)


def tomography(fields, edges):
    """A likelihood of blank tomography: every field in every bin."""
    ones = np.ones(len(fields) * (len(edges) - 1))
    z_min, z_max = np.tile(edges[:-1], len(fields)), np.tile(edges[1:], len(fields))
    names = np.repeat(fields, len(edges) - 1)
    return TomographyLikelihood(
        Tomography(field=names, z_min=z_min, z_max=z_max, value=ones, covariance=ones)
    )


def model(sky, likelihood, **values):
    return Analysis(sky, {"data": likelihood}, values).predict()["data"]


def edited_config(name, folder, *replacements):
    """A copy in `folder` of a shipped config and its inputs, with some of its text replaced."""
    from faintline.workflows.init import init

    path = init(name, folder, force=True)[0]
    text = path.read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path
