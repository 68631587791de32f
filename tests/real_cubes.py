"""A catalogue of galaxies, turned into what a real team has: two noisy splits, weights and a survey.

It judges the package's calibration, so it shares none of its code for maps, beams, noise or masks.
The beam and the filter wrap round the frame, whose edges the footprint keeps clear of.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy import fft
from scipy.special import ndtr

from faintline.physics.lines import INTERLOPERS, LINES_GHZ
from faintline.records.catalogues import MassLimits
from faintline.records.cubes import Cube
from faintline.simulation.continuum import continuum_flux

C_KM_S = 299792.458
FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
HANN = (0.25, 0.5, 0.25)
# Water and ozone: centre and half-width in GHz, and the noise that is added at the centre.
SKY_LINES = ((142.2, 0.6, 0.5), (183.3, 2.5, 4.0), (208.6, 0.6, 0.5), (267.3, 0.8, 1.0), (289.0, 0.8, 1.0))
DUST_NODES = 8


@dataclass(frozen=True)
class Effects:
    """All that sets real data apart from a mock. `PLAIN` has each of them off.

    noise_Jy_sr: the white rms of the splits' mean, in the deepest voxel of the median channel, after `hann`.
    ragged: whether the footprint is a ragged patch, with NaN outside.
    edge_noise: the noise at the patch's edge over that at its centre.
    channel_noise: whether the noise rises with frequency, and in `SKY_LINES`.
    flagged_GHz: the channels that hold these are NaN.
    stripes: the rms of 1/f noise along the rows, over the white rms of the same voxel.
    atmosphere: its rms over the band, over the white rms of the same pixel in the median channel.
    source_mJy: the flux at 237 GHz of a dusty source in the footprint. It has no lines, and no survey has it.
    line_width_km_s: the FWHM of the lines of a galaxy of 10^10.5 Msun. It goes as Mstar^0.25.
    hann: whether sky and noise are smoothed over three channels.
    gain_error: the rms error of each channel's gain. It multiplies the sky after `hann`.
    filter_k: where the map-maker's filter halves the sky's amplitude, in 1/arcmin without 2 pi.
    beam: whether the sky is smoothed. The cubes state their geometry's beam either way.
    missing: the chance that the survey lacks a galaxy above its mass limit.
    interlopers, faint, cii, continuum: factors on all CO and [CI] lines, further on those of galaxies
        under the mass limits, on [CII], and on the galaxies' dust.
    """

    noise_Jy_sr: float = 1e4
    ragged: bool = True
    edge_noise: float = 3.0
    channel_noise: bool = True
    flagged_GHz: tuple[float, ...] = (151.0, 183.0, 184.0, 217.0, 276.0)
    stripes: float = 0.3
    atmosphere: float = 3.0
    source_mJy: float = 30.0
    line_width_km_s: float = 300.0
    hann: bool = True
    gain_error: float = 0.01
    filter_k: float = 0.05
    beam: bool = True
    missing: float = 0.2
    interlopers: float = 1.0
    faint: float = 1.0
    cii: float = 1.0
    continuum: float = 1.0

    @property
    def response(self):
        """The shares of the channel below, the channel itself and the one above."""
        return HANN if self.hann else (0.0, 1.0, 0.0)

    def transfer(self, k):
        """The share of the sky's power that the filter leaves at `k`, in 1/arcmin without 2 pi."""
        k = np.asarray(k, dtype=float)
        return (k**2 / (k**2 + self.filter_k**2)) ** 2 if self.filter_k else np.ones_like(k)

    def transfer_table(self, geometry):
        """(k, transfer) from k = 0 to beyond the corner of the maps' Fourier plane."""
        beyond = 60 / geometry.pixel_arcsec
        k = np.append(0, np.geomspace(min(self.filter_k or 1, beyond) / 20, beyond, 127))
        return k, self.transfer(k)


PLAIN = Effects(
    ragged=False,
    edge_noise=1.0,
    channel_noise=False,
    flagged_GHz=(),
    stripes=0.0,
    atmosphere=0.0,
    source_mJy=0.0,
    line_width_km_s=0.0,
    hann=False,
    gain_error=0.0,
    filter_k=0.0,
    missing=0.0,
)
"""White noise and the beam alone."""


@dataclass(frozen=True, eq=False)
class Observation:
    """What the team has, and in `cii`, `gains` and `source_pixel` (y, x) what it does not.

    `weights` is the inverse variance, in (Jy/sr)^-2, of the white noise of the mean of the `splits`, and 0
    where they are NaN. Without noise it is that for 1 Jy/sr. `cii` is (channel asked for, y, x) in Jy/sr over
    the whole frame, with line widths, spectral response and beam.
    """

    splits: tuple[Cube, Cube]
    weights: np.ndarray
    catalogue: Table
    cii: np.ndarray
    gains: np.ndarray
    source_pixel: tuple[int, int]


def observe(catalogue, geometry, dust_model, rng, effects=None, *, channels_GHz=()):
    """An `Observation` on even channels, with the true [CII] of those that hold `channels_GHz`.

    Each effect has its own stream of `rng`, so turning one off leaves the others' draws as they were.
    """
    effects = effects or Effects()
    for_source, for_gains, for_survey, *for_splits = rng.spawn(5)
    nu = _padded_frequencies(geometry)
    inside, depth = _coverage(geometry.shape, effects)
    pixel = _pixels(catalogue, geometry)
    known = MassLimits().selects(np.asarray(catalogue["redshift"]), np.asarray(catalogue["Mstar"]))

    cii = _deposits(catalogue, pixel, geometry, effects, {"ICII_de_Looze": LINES_GHZ["CII"]}, effects.cii)
    lines = {line.columns[0]: line.nu_GHz for line in INTERLOPERS.values()}
    factor = effects.interlopers * np.where(known, 1, effects.faint)
    sky = _gridded(cii + _deposits(catalogue, pixel, geometry, effects, lines, factor), geometry)
    if effects.continuum:
        sky += _dust(catalogue, pixel, geometry, dust_model, effects.continuum)
    y, x = for_source.choice(np.argwhere(inside))
    sky[:, y, x] += 1e-3 * effects.source_mJy * dusty_spectrum(nu) / _pixel_sr(geometry)

    everywhere = np.arange(nu.size - 2)
    sky = _seen(sky, everywhere, geometry, effects, np.sqrt(effects.transfer(_wavenumbers(geometry))))
    gains = 1 + effects.gain_error * for_gains.standard_normal(everywhere.size)
    sky *= gains.astype(np.float32)[:, None, None]
    flagged = np.isin(everywhere, _channels(effects.flagged_GHz, geometry) - 1)
    sky[flagged] = np.nan
    sky += np.where(inside, 0, np.nan).astype(np.float32)

    raw, smoothed = _channel_noise(nu, effects)
    splits = []
    for stream in for_splits:
        data = sky.copy()
        if effects.noise_Jy_sr:
            _add_noise(data, np.sqrt(2) * effects.noise_Jy_sr * depth, raw, geometry, effects, stream)
        splits.append(Cube(data, geometry, synthetic=True))
    by_channel = ~flagged / ((effects.noise_Jy_sr or 1) * smoothed) ** 2
    weights = by_channel.astype(np.float32)[:, None, None] * (inside / depth**2).astype(np.float32)

    asked = _channels(channels_GHz, geometry) - 1
    if not np.isin(asked, everywhere).all():
        raise ValueError(f"some of {channels_GHz} GHz lie outside the band")
    truth = _seen(_gridded(cii, geometry), asked, geometry, effects)
    found = known & (for_survey.random(known.size) >= effects.missing)
    survey = Table([catalogue[name][found] for name in ("ra", "dec", "redshift", "Mstar")])
    return Observation(tuple(splits), weights, survey, truth, gains, (int(y), int(x)))


def dusty_spectrum(nu_GHz):
    """A grey body of 35 K and beta = 1.8 at z = 2.5, over its value at 237 GHz."""
    x = 0.0479924 * 3.5 / 35  # h (1 + z) / k T, in 1/GHz
    return (nu_GHz / 237) ** 4.8 * np.expm1(237 * x) / np.expm1(nu_GHz * x)


def _padded_frequencies(geometry):
    """One more channel at each end, since the response of the first and last reaches outside the band."""
    nu = geometry.frequencies[0] + geometry.channel_widths[0] * np.arange(-1, geometry.frequencies.size + 1)
    if not (
        np.allclose(nu[1:-1], geometry.frequencies) and np.allclose(geometry.channel_widths, nu[1] - nu[0])
    ):
        raise ValueError("the channels must be even, and touch")
    return nu


def _position(nu_GHz, geometry):
    """In channels, from the lower edge of the padded band."""
    return (np.asarray(nu_GHz, dtype=float) - geometry.frequencies[0]) / geometry.channel_widths[0] + 1.5


def _channels(nu_GHz, geometry):
    return np.floor(_position(nu_GHz, geometry)).astype(int)


def _pixel_sr(geometry):
    return np.radians(geometry.pixel_arcsec / 3600) ** 2


def _wavenumbers(geometry):
    """|k| in 1/arcmin on the plane of rfft2."""
    (ny, nx), step = geometry.shape, geometry.pixel_arcsec / 60
    return np.hypot(fft.fftfreq(ny, step)[:, None], fft.rfftfreq(nx, step))


def _pixels(catalogue, geometry):
    """Each galaxy's index in a flattened map, or -1."""
    ny, nx = geometry.shape
    ra, dec = (np.asarray(catalogue[name], dtype=float) for name in ("ra", "dec"))
    x, y = np.floor(np.add(geometry.wcs.deepcopy().wcs_world2pix(ra, dec, 0), 0.5))
    return np.where((x >= 0) & (x < nx) & (y >= 0) & (y < ny), y * nx + x, -1).astype(int)


def _deposits(catalogue, pixel, geometry, effects, lines, factor):
    """Triples of arrays (padded channel, pixel, Jy/sr) for `lines`: flux columns with their rest GHz."""
    width, count = geometry.channel_widths[0], geometry.frequencies.size + 2
    stretch = 1 + np.asarray(catalogue["redshift"], dtype=float)
    speed = effects.line_width_km_s / FWHM_PER_SIGMA * (np.asarray(catalogue["Mstar"]) / 10**10.5) ** 0.25
    margin = 1 + 5 * speed.max(initial=0) / C_KM_S * geometry.frequencies[-1] / width
    deposits = []
    for column, rest_GHz in lines.items():
        flux, centre = np.asarray(catalogue[column]) * factor, _position(rest_GHz / stretch, geometry)
        rows = np.flatnonzero((centre > -margin) & (centre < count + margin) & (pixel >= 0) & (flux != 0))
        channels_per_km_s = rest_GHz / stretch[rows] / C_KM_S / width
        total = flux[rows] * channels_per_km_s / _pixel_sr(geometry)
        centre, sigma, where = centre[rows], speed[rows] * channels_per_km_s, pixel[rows]
        home = np.floor(centre).astype(int)
        deposits.append((home, where, total))
        # What lies beyond each edge moves one channel outwards, which conserves the flux exactly.
        for side, gap in ((1, home + 1 - centre), (-1, centre - home)):
            step = 0
            while (wide := np.flatnonzero(gap + step < 5 * sigma)).size:
                beyond = total[wide] * ndtr(-(gap[wide] + step) / sigma[wide])
                inner = home[wide] + side * step
                deposits += [(inner, where[wide], -beyond), (inner + side, where[wide], beyond)]
                step += 1
    return deposits


def _gridded(deposits, geometry):
    """The padded cube in Jy/sr."""
    count, area = geometry.frequencies.size + 2, np.prod(geometry.shape)
    cube = np.zeros((count + 2, *geometry.shape), np.float32)  # with a bin for what misses each end
    for channel, pixel, intensity in deposits:
        np.add.at(
            cube.ravel(), (np.clip(channel, -1, count) + 1) * area + pixel, intensity.astype(np.float32)
        )
    return cube[1:-1]


def _dust(catalogue, pixel, geometry, dust_model, factor):
    """The padded cube in Jy/sr. Flux / nu^3 is a polynomial in ln nu through exact maps at a few nodes."""
    nu, area = _padded_frequencies(geometry), np.prod(geometry.shape)
    ends, chebyshev = np.log(nu[[0, -1]]), np.polynomial.chebyshev
    nodes = chebyshev.chebpts1(DUST_NODES)
    nodes_GHz = np.exp(np.interp(nodes, [-1, 1], ends))
    pieces = [slice(start, start + 8192) for start in range(0, max(pixel.size, 1), 8192)]  # to stay in cache
    flux = np.hstack([continuum_flux(catalogue, dust_model, nodes_GHz, rows) for rows in pieces])
    maps = np.array([np.bincount(pixel + 1, row, area + 1)[1:] for row in flux], np.float32)
    wanted = chebyshev.chebvander(np.interp(np.log(nu), ends, [-1, 1]), DUST_NODES - 1)
    shares = wanted @ np.linalg.inv(chebyshev.chebvander(nodes, DUST_NODES - 1))
    shares *= (nu[:, None] / nodes_GHz) ** 3 * factor / _pixel_sr(geometry)
    return (shares.astype(np.float32) @ maps).reshape(-1, *geometry.shape)


def _seen(padded, channels, geometry, effects, amplitude=1.0):
    """Some `channels` of a padded cube after the beam, the spectral response and a filter's `amplitude`."""
    k2 = (_wavenumbers(geometry) ** 2).astype(np.float32)
    sigma = np.pad(geometry.beam_fwhm_arcsec / 60 / FWHM_PER_SIGMA, 1, "reflect", reflect_type="odd")
    amplitude = np.asarray(amplitude, np.float32)
    maps, modes = np.empty((len(channels), *geometry.shape), np.float32), {}
    for image, channel in zip(maps, channels, strict=True):
        modes = {near: modes.get(near) for near in range(channel, channel + 3)}
        for near in modes:
            if modes[near] is None:
                exponent = -2 * float(np.pi * sigma[near]) ** 2 * effects.beam * k2
                # Subnormal numbers are slow.
                modes[near] = fft.rfft2(padded[near]) * np.exp(np.maximum(exponent, -40))
        image[:] = fft.irfft2(amplitude * _mixed(modes.values(), effects.response), geometry.shape)
    return maps


def _mixed(three, shares):
    return sum(float(share) * each for share, each in zip(shares, three, strict=True) if share)


def _coverage(shape, effects):
    """The footprint, and each pixel's noise over the centre's. The patch is a rounded square."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    angle = np.arctan2(y, x)
    waves = ((3, 0.03, 0.4), (7, 0.025, 2.1), (17, 0.015, 4.0), (41, 0.01, 1.3))
    edge = 0.89 + sum(height * np.cos(order * angle + phase) for order, height, phase in waves)
    radius = (x**4 + y**4) ** 0.25 / edge
    inside = radius <= 1 if effects.ragged else np.ones(shape, bool)
    return inside, 1 + (effects.edge_noise - 1) * np.minimum(radius, 1) ** 4


def _channel_noise(nu, effects):
    """The rms of each padded channel before the response, and of each channel after, whose median is 1."""
    raw = np.ones(nu.size)
    if effects.channel_noise:
        raw += sum(height / (1 + ((nu - centre) / width) ** 2) for centre, width, height in SKY_LINES)
        raw *= 1 + (nu / 300) ** 2
    smoothed = np.sqrt(np.convolve(raw**2, np.square(effects.response), "valid"))
    return raw / np.median(smoothed), smoothed / np.median(smoothed)


def _add_noise(data, rms, raw, geometry, effects, rng):
    """Add one split's noise to `data`. `rms` is a map in Jy/sr, which `raw` scales in each padded channel."""
    for_detectors, for_atmosphere = rng.spawn(2)
    nx, rms = geometry.shape[1], rms.astype(np.float32)
    pink = 1 / np.maximum(np.abs(fft.fftfreq(nx)), 1 / nx)
    # White noise and stripes are both Gaussian, so one draw with the sum of their spectra gives both.
    colour = np.sqrt(1 + effects.stripes**2 * pink / pink.mean())[: nx // 2 + 1].astype(np.float32)
    spectra, screens = _atmosphere(geometry, for_atmosphere)
    last = []
    for near, level in enumerate(raw):
        last = [*last[-2:], float(level) * for_detectors.standard_normal(geometry.shape, np.float32)]
        if len(last) == 3:
            noise = _mixed(last, effects.response)
            if effects.stripes:
                noise = fft.irfft(colour * fft.rfft(noise), nx)
            if effects.atmosphere:
                noise += _mixed(screens, effects.atmosphere * spectra[near - 2])
            data[near - 2] += rms * noise


def _atmosphere(geometry, rng):
    """Three smooth spectra (channel, 3) and their screens, of power k^(-8/3). The sum has unit variance."""
    (ny, nx), nu = geometry.shape, geometry.frequencies[:, None]
    spectra = nu**2 * [1, 0.3, 0.1] * np.cos(np.pi * np.arange(3) * (nu - 125) / 180)
    spectra /= np.sqrt((spectra**2).sum(axis=1).mean())
    power = (fft.fftfreq(ny)[:, None] ** 2 + fft.fftfreq(nx) ** 2 + max(ny, nx) ** -2.0) ** (-4 / 3)
    colour = np.sqrt(power / power.mean())[:, : nx // 2 + 1].astype(np.float32)
    return spectra, fft.irfft2(colour * fft.rfft2(rng.standard_normal((3, ny, nx), np.float32)), (ny, nx))


def write_fits(observation, folder):
    """Write split1.fits and split2.fits in Jy/beam, weights.fits and catalogue.fits. Returns paths by stem.

    The weights are a cube in (Jy/beam)^-2. Their extension HITS is one map of them, which peaks at 1.
    """
    geometry = observation.splits[0].geometry
    fwhm = geometry.beam_fwhm_arcsec
    if not fwhm.all():
        raise ValueError("Jy/beam needs a beam")
    beam_sr = (2 * np.pi * np.radians(fwhm / FWHM_PER_SIGMA / 3600) ** 2)[:, None, None]
    plane = geometry.wcs.to_header()
    del plane["WCSAXES"]
    plane["SYNTHET"] = (True, "not an observation")
    header = plane.copy()
    header.update(CTYPE3="FREQ", CUNIT3="Hz", CRPIX3=1.0, BUNIT="Jy/beam")
    header.update(CRVAL3=1e9 * geometry.frequencies[0], CDELT3=1e9 * geometry.channel_widths[0])
    columns = [fits.Column(name, "D", "arcsec", array=fwhm) for name in ("BMAJ", "BMIN")]
    beams = fits.BinTableHDU.from_columns(columns, name="BEAMS")

    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = {stem: Path(folder, f"{stem}.fits") for stem in ("split1", "split2", "weights", "catalogue")}
    for stem, split in zip(("split1", "split2"), observation.splits, strict=True):
        image = fits.PrimaryHDU(split.data * beam_sr.astype(np.float32), header)
        fits.HDUList([image, beams]).writeto(paths[stem], overwrite=True)
    header["BUNIT"] = "beam2 Jy-2"
    image = fits.PrimaryHDU((observation.weights / beam_sr**2).astype(np.float32), header)
    hits = fits.ImageHDU(observation.weights.max(axis=0) / observation.weights.max(), plane, "HITS")
    fits.HDUList([image, beams, hits]).writeto(paths["weights"], overwrite=True)
    Table(observation.catalogue, meta={"SYNTHET": True}).write(paths["catalogue"], overwrite=True)
    return paths
