"""CAMB's number-count spectra of Gaussian shells, for the tests and the benchmark."""

import camb
import numpy as np
from camb.sources import GaussianSourceWindow

from faintline.physics.cosmology import camb_settings


def camb_spectra(cosmology, centres, sigma, ell, bias, *, rsd, boost=1):
    """Shaped (ell, shell, shell), without Limber's approximation or any term but density and distortion."""
    settings = camb_settings(cosmology, tau=0.056)
    settings.set_for_lmax(int(max(ell)), lens_potential_accuracy=0)
    settings.Want_CMB = settings.Want_CMB_lensing = settings.DoLensing = False
    settings.NonLinear = camb.model.NonLinear_none
    terms = settings.SourceTerms
    terms.limber_windows, terms.counts_density, terms.counts_redshift = False, True, rsd
    for name in ("lensing", "velocity", "radial", "timedelay", "ISW", "potential", "evolve"):
        setattr(terms, f"counts_{name}", False)
    settings.SourceWindows = [
        GaussianSourceWindow(redshift=z, source_type="counts", bias=bias, sigma=sigma) for z in centres
    ]
    settings.Accuracy.SourcekAccuracyBoost = settings.Accuracy.IntkAccuracyBoost = boost
    settings.Accuracy.KmaxBoost = settings.Accuracy.BessIntBoost = boost
    spectra = camb.get_results(settings).get_source_cls_dict(raw_cl=True)
    numbers = range(1, len(centres) + 1)
    return np.moveaxis([[spectra[f"W{a}xW{b}"][ell] for b in numbers] for a in numbers], -1, 0)
