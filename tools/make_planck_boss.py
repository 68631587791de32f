"""Draw the synthetic data of configs/planck_boss.toml and configs/planck_boss_template.toml.

The covariance is Eq. 6 of Switzer et al. 2019. The noise and Galactic dust below are assumptions, chosen so
that the total 545 GHz power is about 100 times that of [CII] and the error on I_CII is near the paper's.
"""

from dataclasses import replace
from itertools import combinations_with_replacement, product
from pathlib import Path

import camb
import numpy as np

from faintline import Analysis
from faintline.config.fit import FitConfig
from faintline.config.schema import read_config
from faintline.forecast import gaussian_covariance, mode_count
from faintline.io.measurements import write_measurement
from faintline.io.tables import write_matrix, write_table
from faintline.likelihoods import (
    BandpowerLikelihood,
    Bandpowers,
    MeanIntensityLikelihood,
    MeanLevels,
    StarFormation,
    StarFormationLikelihood,
    Windows,
)
from faintline.physics.units import H_OVER_K

CONFIGS = Path(__file__).parents[1] / "configs"
BANDS, TRACERS = ["p353", "p545", "p857"], ["qso", "lrg"]
FIELDS = [*BANDS, "hi", *TRACERS]
ELL_MIN = np.arange(100, 1000, 100)
ELL_MAX = ELL_MIN + 99
ELL = (ELL_MIN + ELL_MAX) / 2

AREA_DEG2 = {"qso": 6483, "lrg": 10229}
OBJECTS = {"qso": 75244, "lrg": 777202}
CIB_SHOT_NOISE = np.array([[262, 626, 953], [626, 1690, 2702], [953, 2702, 5364]])  # Jy^2/sr, Planck 2013 XXX
NOISE = np.array([1e5, 2.5e5, 1e7])  # Jy^2/sr, white
DUST_545 = 1.5e6 * (ELL / 200) ** -2.4  # Jy^2/sr
DUST_CORRELATION = 0.8  # between neighbouring bands
TEMPLATE_CORRELATION = 0.9  # with the dust at 545 GHz, before the template's noise
TEMPLATE_NOISE = 5e4  # Jy^2/sr

config = read_config(CONFIGS / "planck_boss_template.toml", FitConfig)
sky = config.build_sky(CONFIGS)
truth = {name: getattr(setting, "start", setting) for name, setting in config.parameters.items()}
rng = np.random.default_rng(2019)


def blank_bandpowers(pairs):
    first, second = np.repeat(pairs, ELL.size, axis=0).T
    windows = Windows.top_hats(np.tile(ELL_MIN, len(pairs)), np.tile(ELL_MAX, len(pairs)))
    ones = np.ones(first.size)
    return Bandpowers(
        field1=first, field2=second, windows=windows, value=ones, covariance=ones, synthetic=True
    )


def model_of(likelihood):
    return Analysis(sky, {"data": likelihood}, truth).predict()["data"]


def total_power():
    """Every pair's spectrum, signal and noise, shaped (field, field, bin)."""
    pairs = [*combinations_with_replacement(BANDS + TRACERS, 2), ("hi", "qso")]
    power = np.zeros((len(FIELDS), len(FIELDS), ELL.size))
    for (a, b), spectrum in zip(
        pairs, model_of(BandpowerLikelihood(blank_bandpowers(pairs))).reshape(-1, ELL.size), strict=True
    ):
        power[FIELDS.index(a), FIELDS.index(b)] = power[FIELDS.index(b), FIELDS.index(a)] = spectrum

    settings = camb.set_params(
        H0=67.66, ombh2=0.02242, omch2=0.11933, As=2.105e-9, ns=0.9665, tau=0.056, lmax=1500
    )
    cmb = (
        camb.get_results(settings)
        .get_total_cls(999, CMB_unit="K", raw_cl=True)[100:, 0]
        .reshape(-1, 100)
        .mean(1)
    )
    per_kelvin = np.array([sky[name].band.per_kelvin for name in BANDS])
    power[:3, :3] += np.multiply.outer(np.outer(per_kelvin, per_kelvin), cmb)
    power[:3, :3] += (CIB_SHOT_NOISE + np.diag(NOISE))[..., None]

    rules = [sky[name].band.quadrature(6) for name in (*BANDS, "p545")]
    sed = np.array([weights @ (nu**4.5 / np.expm1(H_OVER_K * nu / 19)) for nu, weights in rules])
    place = np.array([0, 1, 2, 1])
    correlation = DUST_CORRELATION ** np.abs(place - place[:, None])
    correlation[3, :3] *= TEMPLATE_CORRELATION
    correlation[:3, 3] *= TEMPLATE_CORRELATION
    power[:4, :4] += np.multiply.outer(correlation * np.outer(sed, sed) / sed[1] ** 2, DUST_545)
    power[3, 3] += TEMPLATE_NOISE
    for name in TRACERS:
        power[FIELDS.index(name), FIELDS.index(name)] += np.radians(1) ** 2 * AREA_DEG2[name] / OBJECTS[name]
    return power


def cross_covariance(pairs, power):
    """Rows run over bins within each pair. The quasars' footprint lies within the galaxies'."""
    indices = [[FIELDS.index(name) for name in pair] for pair in pairs]
    modes = mode_count([*ELL_MIN, ELL_MAX[-1] + 1], [AREA_DEG2[tracer] for _, tracer in pairs])
    return sum(
        np.kron(gaussian_covariance(power[..., band], indices, modes[band]), np.diag(only))
        for band, only in enumerate(np.eye(ELL.size))
    )


def drawn(likelihood, covariance):
    """The likelihood's data, drawn about the truth. `covariance` is a function of the model."""
    model = model_of(likelihood)
    likelihood = replace(likelihood, data=replace(likelihood.data, covariance=covariance(model)))
    return replace(likelihood.data, value=likelihood.draw(model, rng))


power = total_power()
pairs = list(product([*BANDS, "hi"], TRACERS))
cross = drawn(BandpowerLikelihood(blank_bandpowers(pairs)), lambda _: cross_covariance(pairs, power))
blank = MeanLevels(field=BANDS, value=np.ones(3), covariance=np.ones(3), synthetic=True)
mean = drawn(MeanIntensityLikelihood(blank), lambda model: (0.1 * model) ** 2)
blank = StarFormation(
    z=np.linspace(0.2, 3.8, 10).round(1), value=np.ones(10), covariance=np.ones(10), synthetic=True
)
sfrd = drawn(StarFormationLikelihood(blank), lambda _: np.full(10, 0.15**2))

stem = CONFIGS / "data" / "planck_boss_synthetic"
notes = ["Truth: " + ", ".join(f"{name} = {value:g}" for name, value in truth.items()) + "."]
columns = {"field1": cross.field1, "field2": cross.field2}
columns |= {
    "ell_min": np.tile(ELL_MIN, len(pairs)),
    "ell_max": np.tile(ELL_MAX, len(pairs)),
    "value": cross.value,
}
write_table(Path(f"{stem}.csv"), columns, ["Cross-powers in Jy/sr.", *notes], synthetic=True)
write_matrix(
    Path(f"{stem}_covariance.txt"), cross.covariance, [f"Covariance of {stem.name}.csv."], synthetic=True
)
write_measurement(mean, Path(f"{stem}_mean.csv"), ["Mean levels in Jy/sr.", *notes])
write_measurement(sfrd, Path(f"{stem}_sfrd.csv"), ["log10 of Msun/yr/Mpc^3, Salpeter.", *notes])

line = Analysis(sky, {"auto": BandpowerLikelihood(blank_bandpowers([("p545", "p545")]))}, truth).components()
print("total 545 GHz power over that of [CII], by bin:", (power[1, 1] / line["auto"]["CII"]).round())
