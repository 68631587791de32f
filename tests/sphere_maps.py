"""HEALPix skies for the tests: Gaussian ones, and the public maps on which NaMaster's numbers were stored."""

import numpy as np

from faintline.cleaning import apodise
from faintline.io.sky_maps import read_map
from faintline.records import healpix
from faintline.spectra import Master

WMAP = "healpix_wmap7_nside32/wmap_{}_r9_7yr{}_v4_udgraded32.fits"
DUST = {"planck": "dust_ebv_Planck13", "sfd": "dust_ebv_SFD", "hi": "h1_nh_HI4PI"}
CASES = [("wmap", 0), ("wmap", 3), ("dust", 0), ("dust", 3)]  # with the iterations of the transforms


def gaussian_maps(spectra, nside, rng):
    """Maps with the spectrum `spectra`[ell], or the matrix of spectra `spectra`[map, map, ell]."""
    roots = healpix.spectral_roots(spectra if np.ndim(spectra) == 3 else np.reshape(spectra, (1, 1, -1)))
    return [healpix.synthesise(each, nside) for each in healpix.gaussian_harmonics(roots, rng)]


def caps(nside, latitude_deg, apodise_deg=0.0):
    """A mask of the sky further than this from the equator."""
    return apodise(np.abs(healpix.centres(nside)[2]) > np.sin(np.radians(latitude_deg)), apodise_deg)


def public_case(folder, name, iterations):
    """The maps, masks, transfers and estimator of a comparison with NaMaster."""
    if name == "wmap":
        maps = {band: read_map(folder / WMAP.format("band_iqumap", f"_{band}")).values for band in "VW"}
        mask = read_map(folder / WMAP.format("temperature_analysis_mask", "")).values
        masks, edges = dict.fromkeys(maps, mask.astype(float)), [2, 10, 18, 26, 34, 44, 54, 65]
        transfers = dict.fromkeys(maps, np.ones(96))
    else:
        files = {
            key: folder / f"healpix_dust_hi_nside64/{stem}_healpix_lowres.fits" for key, stem in DUST.items()
        }
        maps = {key: read_map(path).values for key, path in files.items()}
        masks = dict.fromkeys(maps, caps(64, 25, 8)) | {"hi": apodise(healpix.centres(64)[2] > 0.3, 5)}
        edges, window = [24, 40, 60, 80, 100, 128], healpix.pixel_window(64, 191)
        transfers = {
            key: healpix.gaussian_beam(fwhm, 191) * window for key, fwhm in zip(DUST, (5, 6, 16), strict=True)
        }
    maps = {key: values.astype(float) for key, values in maps.items()}
    return maps, masks, transfers, Master(masks, edges, transfers, iterations=iterations)
