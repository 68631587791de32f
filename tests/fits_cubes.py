"""One small synthetic sky, written with astropy as different observatories would write it."""

import numpy as np
from astropy.io import fits

NU = np.arange(230.0, 254.0)
C = 299792458.0
FWHM = 25.0
BEAM_SR = np.pi * np.radians(FWHM / 3600) ** 2 / (4 * np.log(2))
JY_SR_PER_K = (2 * 1.380649e-23 * (NU * 1e9 / C) ** 2 * 1e26)[:, None, None]


def intensities(shape=(6, 7), seed=0):
    """A continuum with noise, and a line in channel 10, in Jy/sr."""
    rng = np.random.default_rng(seed)
    cube = 5e4 * rng.lognormal(0, 0.2, shape) * (NU[:, None, None] / 250) ** 3
    cube[10] += 3e4
    return cube + rng.normal(0, 100, cube.shape)


def header(**changes):
    """Cards that are changed to None are left out."""
    cards = {"BUNIT": "Jy/sr", "OBJECT": "COSMOS", "BMAJ": FWHM / 3600, "BMIN": FWHM / 3600}
    axes = [
        ("RA---TAN", 150.1, -5 / 3600, "deg"),
        ("DEC--TAN", 2.2, 5 / 3600, "deg"),
        ("FREQ", 230e9, 1e9, "Hz"),
    ]
    for axis, values in enumerate(axes, start=1):
        names = (f"{name}{axis}" for name in ("CTYPE", "CRVAL", "CDELT", "CUNIT", "CRPIX"))
        cards |= dict(zip(names, (*values, 1.0), strict=True))
    return fits.Header({key: value for key, value in (cards | changes).items() if value is not None})


def save(path, data, **changes):
    fits.writeto(path, data, header(**changes), overwrite=True)
    return path


def _renumbered(order, **extra):
    """The header with its axes 1, 2 and 3 numbered `order`."""
    cards = {
        key[:-1] + order[int(key[-1]) - 1] if key[-1].isdigit() else key: v for key, v in header().items()
    }
    return fits.Header(cards | extra)


def _with_beam_table(cube):
    fwhm = FWHM * 250 / NU
    columns = [fits.Column(name, "D", "arcsec", array=fwhm[::-1]) for name in ("BMAJ", "BMIN")]
    cards = header(BUNIT="Jy/beam", BMAJ=None, BMIN=None, CRVAL3=253e9, CDELT3=-1e9)
    data = cube * BEAM_SR * (fwhm[:, None, None] / FWHM) ** 2
    return [fits.PrimaryHDU(data[::-1], cards), fits.BinTableHDU.from_columns(columns, name="BEAMS")]


def _integers(cube):
    hdu = fits.PrimaryHDU(cube.copy(), header())
    hdu.scale("int32", bscale=1e-4, bzero=5e4)
    return [hdu]


def _plain(convert=lambda cube: cube, **changes):
    return lambda cube: [fits.PrimaryHDU(convert(cube), header(**changes))]


_VELOCITY = {"CRVAL3": C * (1 - 230 / 240), "CDELT3": -C / 240}
_STOKES = {"CRVAL4": 1.0, "CDELT4": 1.0, "CRPIX4": 1.0}

LAYOUTS = {
    "Hz": _plain(),
    "MHz": _plain(CUNIT3="MHz", CRVAL3=230e3, CDELT3=1e3),
    "capitals": _plain(
        CTYPE3="Frequency", CUNIT3="GHZ", CRVAL3=230.0, CDELT3=1.0, BUNIT="JY/SR", CUNIT1="DEGREE"
    ),
    "descending": _plain(lambda cube: cube[::-1], CRVAL3=253e9, CDELT3=-1e9),
    "radio velocity": _plain(
        CTYPE3="VRAD", CUNIT3="km/s", RESTFRQ=240e9, **{k: v / 1e3 for k, v in _VELOCITY.items()}
    ),
    "AIPS": _plain(CTYPE3="VELO-LSR", CUNIT3="m/s", RESTFREQ=240e9, VELREF=257, **_VELOCITY),
    "GILDAS": _plain(
        lambda cube: (cube / JY_SR_PER_K)[None],
        **{"CTYPE3": "VELOCITY", "CUNIT3": "m/s", "RESTFREQ": 240e9, "BUNIT": "K (Tmb)", "CTYPE4": ""}
        | _VELOCITY,
    ),
    "wavelength": _plain(CTYPE3="WAVE-F2W", CUNIT3="mm", CRVAL3=C / 230e6, CDELT3=-C / 230e6 / 230),
    "Stokes last": _plain(lambda cube: cube[None], CTYPE4="STOKES", **_STOKES),
    "Stokes third": lambda cube: [fits.PrimaryHDU(cube[:, None], _renumbered("124", CTYPE3="STOKES"))],
    "frequency first": lambda cube: [fits.PrimaryHDU(cube.transpose(1, 2, 0), _renumbered("231"))],
    "CD matrix": _plain(CDELT1=None, CDELT2=None, CDELT3=None, CD1_1=-5 / 3600, CD2_2=5 / 3600, CD3_3=1e9),
    "CD for the sky alone": _plain(CDELT1=None, CDELT2=None, CD1_1=-5 / 3600, CD2_2=5 / 3600),
    "CD for the channels alone": _plain(CDELT3=None, CD3_3=1e9),
    "steps in PC": _plain(CDELT3=1.0, PC3_3=1e9, PC3_1=1e-17, PC1_3=1e-17),
    "Herschel": _plain(CTYPE3="Frequency&", CUNIT3="GHz", CRVAL3=230.0, CDELT3=1.0, EQUINOX=2000.0),
    "CASA": _plain(
        lambda cube: cube[None],
        **{"CTYPE4": "STOKES", "PC01_01": 1.0, "PC03_01": 0.0, "PC04_04": 1.0, "PV2_1": 0.0, "VELREF": 257}
        | {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN", "DATE-OBS": "2020-01-01", "OBSGEO-X": 2.2e6},
    ),
    "MIRIAD": _plain(CTYPE3="FREQ-LSR", EPOCH=2000.0, RADECSYS="FK5", RESTFREQ=0.0),
    "mK": _plain(lambda cube: 1e3 * cube / JY_SR_PER_K, BUNIT="mK", BMAJ=None, BMIN=None),
    "MJy/sr": _plain(lambda cube: cube / 1e6, BUNIT="MJy sr-1"),
    "Jy/beam": _plain(lambda cube: cube * BEAM_SR, BUNIT="JY/BEAM"),
    "mJy/pixel": _plain(lambda cube: 1e3 * cube * np.radians(5 / 3600) ** 2, BUNIT="mJy/pixel"),
    "beam table": _with_beam_table,
    "integers": _integers,
    "extension": lambda cube: [
        fits.PrimaryHDU(),
        fits.ImageHDU(cube, header(), "SCI"),
        fits.ImageHDU(np.ones(cube.shape[1:]), name="HITS"),
    ],
    "tile compression": lambda cube: [
        fits.PrimaryHDU(),
        fits.CompImageHDU(cube, header(), compression_type="GZIP_2", quantize_level=0),
    ],
}
