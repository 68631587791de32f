"""CPU time of a sky's curves, at one point, at another, and for 4,000 samples of four parameters."""

import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution, Sky

sky = Sky(
    {f"p{nu}": Intensity(Band.planck(nu)) for nu in (353, 545, 857)}
    | {"qso": Galaxies(RedshiftDistribution.gaussian(2.6, 0.3), "b_qso")}
    | {"channel": Intensity(Band.top_hat(500, 1))}
    | {"slice": Galaxies(RedshiftDistribution.tophat(2.79, 2.81), "b_qso")}
)
point = {"T_d": 25.0, "r_CII": 2e-3, "log10_M_eff": 12.6, "b_qso": 3.5}
widths = {"T_d": 1.0, "r_CII": 5e-4, "log10_M_eff": 0.1, "b_qso": 0.1}
rng = np.random.default_rng(0)
samples = {name: rng.normal(point[name], widths[name], 4000) for name in point}

ell = np.geomspace(100, 2000, 20)
crosses = [(band, "qso") for band in ("p353", "p545", "p857")]
cases = {
    "`intensity` at 100 redshifts": partial(sky.intensity, "CII", np.linspace(0, 8, 100)),
    "`mean_level` of a band": partial(sky.mean_level, "p545"),
    "`tomography` of a band in 20 bins": partial(sky.tomography, "p545", np.linspace(0, 4, 21)),
    "`spectra` of three bands with quasars, 20 multipoles": partial(sky.spectra, crosses, ell),
    "`spectra` of a band with itself": partial(sky.spectra, [("p545", "p545")], ell),
    "`spectra` of a channel with a thin slice": partial(sky.spectra, [("channel", "slice")], ell),
    "`spectra` of a band with quasars, all to 3,000": partial(sky.spectra, crosses[:1], np.arange(2, 3001)),
}


def milliseconds(curve, values):
    start = time.process_time()
    curve(**values)
    return f"{1e3 * (time.process_time() - start):,.0f} ms"


sky.spectra(crosses[:1], [100, 200], **samples)  # loads CAMB's tables and the compiled loops
print("| Curve | One point | Another point | 4,000 samples |\n|---|---|---|---|")
with threadpool_limits(1):
    for title, curve in cases.items():
        times = [milliseconds(curve, values) for values in (point, point | {"T_d": 26.0}, samples)]
        print(f"| {title} | {' | '.join(times)} |")
