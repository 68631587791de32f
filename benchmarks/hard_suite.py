"""The posteriors of hard_posteriors.py. Each function gives a prior and a likelihood of batches of points."""

import tempfile
import tomllib
from pathlib import Path

import numpy as np
import tomli_w

import faintline
from faintline import Uniform
from faintline.inference.priors import JointPrior
from faintline.io.datasets import _DE_CIBING, _UNWISE_NZ, _UNWISE_SHA256, RemoteFile

DATA = Path(__file__).parents[1] / "configs" / "data"
UNWISE = {
    "blue": _UNWISE_SHA256,
    "green": {
        353: "13e539cc006c2fde91ae9a68a409c5e4698d2a458d5632281c493e1afa4a4a1d",
        545: "e61c9e47bbe27fd73265e015cfb722c3df8db6779fb2ba8e1bf636b5b1301e8b",
    },
    "red": {
        353: "a45393d377b42e90e579843a4f3a549b6ce8354803e039576f8f45cb2c0e8dbb",
        545: "aa06397f52d2919eea5c09b6dd122ed4f80bf89a74bf4f85c1840cbfe20802e4",
    },
}
DUST = {
    "log10_L0": (-9, -5),
    "T_d": (10, 60),
    "beta": (1, 3),
    "delta": (0, 7),
    "log10_M_eff": (11, 14),
    "alpha_T": (-0.5, 1),
}
TURN = {"z_turn": (1, 6), "delta_turn": (0, 15)}


def fit(fields, likelihoods, parameters, files=(), **tables):
    """A pair of numbers among the `parameters` is a uniform prior."""
    priors = {n: {"min": p[0], "max": p[1]} if isinstance(p, tuple) else p for n, p in parameters.items()}
    config = {"fields": fields, "likelihoods": likelihoods, "parameters": priors} | tables
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"fit.toml": tomli_w.dumps(config), **dict(files)}.items():
            Path(folder, name).write_text(text + "\n")
        analysis = faintline.load(Path(folder, "fit.toml"))
    return analysis.prior, analysis.log_likelihood


def planck(bands, gains=()):
    return {
        f"p{nu}": {"kind": "intensity", "nu_GHz": nu, "bandpass": "planck"}
        | ({"calibration": f"gain_{nu}"} if nu in gains else {})
        for nu in bands
    }


def unwise(colours, parameters, shot_noise=False, free_width=False):
    """Real Planck x unWISE spectra (Kusiak, Surrao & Hill 2023), with an occupation for each sample."""
    fields, rows, files, shots = {}, ["field1,field2,ell,value,sigma"], {}, {}
    counts = np.loadtxt(_UNWISE_NZ.fetch())
    for colour in colours:
        hod = {"log10_M_min": (11, 13.5), "log10_M1": (12, 15), "alpha": (0.5, 3)}
        hod |= {"sigma_lnM": (0.1, 2)} if free_width else {}
        parameters = parameters | {f"{key}_{colour}": prior for key, prior in hod.items()}
        settings = {"sigma_lnM": 1.0} | {key: f"{key}_{colour}" for key in hod}
        fields |= planck(UNWISE[colour]) | {
            colour: {"kind": "galaxies", "nz": f"{colour}.csv", "hod": settings}
        }
        curve = counts[:, [0, 1 + list(UNWISE).index(colour)]]
        files[f"{colour}.csv"] = "\n".join(["z,nz", *(f"{z},{n}" for z, n in curve)])
        for nu, sha256 in UNWISE[colour].items():
            name = f"CIB{nu}_x_unWISE_{colour}_Lenz_2.5e+20_gp20_MJysr.txt"
            url = f"{_DE_CIBING}/data_CIB_Planck/results/{name}"
            table = np.loadtxt(RemoteFile(f"kusiak2023_cib_x_unwise/{name}", url, sha256).fetch())
            rows += [f"p{nu},{colour},{ell:.0f},{value},{sigma}" for ell, value, sigma in table.T[1:]]
            if shot_noise:
                shots[f"p{nu} x {colour}"] = f"sn_{nu}_{colour}"
                parameters[f"sn_{nu}_{colour}"] = (0, {353: 2e-9, 545: 5e-9, 857: 1e-8}[nu])
    spectra = {"kind": "bandpowers", "data": "spectra.csv", "unit": "MJy/sr", "quantity": "D_ell"}
    files["spectra.csv"] = "\n".join(rows)
    return fit(fields, {"unwise": spectra | {"shot_noise": shots}}, parameters, files)


def unwise_15():
    return unwise(UNWISE, DUST)


def unwise_11():
    return unwise(["blue"], {name: DUST[name] for name in list(DUST)[:5]}, shot_noise=True)


def sdss_two_bands():
    """Real Planck x SDSS tomography (Chiang, Makiya & Menard 2025)."""
    fields = planck((353, 545))
    table = {"data": str(DATA / "planck_sdss.csv"), "covariance": str(DATA / "planck_sdss_covariance.txt")}
    likelihood = {"kind": "tomography", "unit": "MJy/sr", "fields": list(fields)} | table
    lines = {"r_CII": (-0.03, 0.03), "r_CO": (-3e-5, 3e-5)}
    return fit(fields, {"sdss": likelihood}, DUST | TURN | lines)


def lensing():
    """Real Planck CIB x CMB lensing (Planck Collaboration 2013 XVIII)."""
    errors = {217: 0.021, 353: 0.032, 545: 0.102, 857: 0.102}
    fields = {f"p{nu}": {"kind": "intensity", "calibration": f"gain_{nu}"} for nu in errors}
    gains = {f"gain_{nu}": {"mean": 1, "sigma": sigma} for nu, sigma in errors.items()}
    data = {
        "kind": "bandpowers",
        "data": "dataset:planck2013_xviii_cib_x_lensing",
        "fields": [*fields, "kappa"],
    }
    return fit(fields, {"lensing": data}, DUST | TURN | gains)


def cib_spectra():
    """Real Planck CIB spectra (Planck Collaboration 2013 XXX), with flat priors on their shot noise."""
    bands, levels = (353, 545, 857), (262, 1690, 5364)
    pairs = [(i, j) for i in range(3) for j in range(i, 3)]
    shots = {f"p{bands[i]} x p{bands[j]}": f"sn_{bands[i]}_{bands[j]}" for i, j in pairs}
    free = {f"sn_{bands[i]}_{bands[j]}": (0, 3 * (levels[i] * levels[j]) ** 0.5) for i, j in pairs}
    fields = planck(bands, bands[1:])
    data = {"kind": "bandpowers", "data": "dataset:planck2013_xxx_cib_spectra", "fields": list(fields)}
    gains = {f"gain_{nu}": {"mean": 1, "sigma": 0.1} for nu in bands[1:]}
    return fit(fields, {"cib": data | {"ell_range": [187, 1956], "shot_noise": shots}}, DUST | gains | free)


def boss_free():
    """SYNTHETIC Planck x BOSS spectra, without the mean levels that break their degeneracies."""
    quasars = {"form": "gaussian", "z_mean": 2.4, "z_sigma": 0.35, "z_min": 2.0, "z_max": 3.2}
    galaxies = {"form": "gaussian", "z_mean": 0.55, "z_sigma": 0.07, "z_min": 0.43, "z_max": 0.7}
    fields = planck((353, 545, 857)) | {
        "qso": {"kind": "galaxies", "nz": quasars, "bias": "b_qso"},
        "lrg": {"kind": "galaxies", "nz": galaxies, "bias": "b_lrg"},
    }
    stem = DATA / "planck_boss_synthetic"
    data = {"kind": "bandpowers", "data": f"{stem}.csv", "covariance": f"{stem}_covariance.txt"}
    free = {"A_CII": (-10, 10), "A_tSZ": (-5, 10), "b_qso": (1, 6), "b_lrg": (1, 4)}
    return fit(fields, {"cross": data | {"fields": list(fields)}}, DUST | free)


def box(bounds):
    return JointPrior({f"x{index}": Uniform(*ends) for index, ends in enumerate(bounds)})


def funnel():
    """The first parameter is a unit Gaussian, and the log of the width of nine more (after Neal 2003)."""

    def log_likelihood(x):
        return -(x[:, 0] ** 2) / 2 - 9 * x[:, 0] - (x[:, 1:] ** 2).sum(axis=1) * np.exp(-2 * x[:, 0]) / 2

    return box([(-3, 3)] + [(-150, 150)] * 9), log_likelihood


def valleys():
    """Six parameters fill their priors or press on a bound. Six more follow curves of them, to 0.01."""

    def log_likelihood(x):
        a, b, c, d, e, f = x[:, :6].T
        curves = [a * b, np.exp(c) - a, np.log(0.2 + d) + b * c, e / (1 + f), (a - f) ** 2, np.sin(2 * d + e)]
        return -4 * a - 4 * (1 - d) - ((x[:, 6:] - np.transpose(curves)) ** 2).sum(axis=1) / (2 * 0.01**2)

    return box([(0, 1)] * 6 + [(-3, 3)] * 6), log_likelihood


def unwise_two_samples():
    return unwise(["blue", "green"], DUST, free_width=True)


def config(name, **parameters):
    """A shipped config, with more free parameters."""
    text = (DATA.parent / f"{name}.toml").read_text().replace('"data/', f'"{DATA.as_posix()}/')
    tables = tomllib.loads(text)
    return fit(**tables | {"parameters": tables["parameters"] | parameters})


def unwise_cii():
    return config("planck_unwise", A_CII=(-10, 10))


SUITE = [
    unwise_15, unwise_11, unwise_cii, unwise_two_samples, sdss_two_bands,
    lensing, cib_spectra, boss_free, funnel, valleys,
]  # fmt: skip
