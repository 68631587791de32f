"""Many masked skies of configs/planck_boss_maps.toml, measured and fitted: the bias of the spectra,
the truth of their errors, the recovery of [CII], and the three claims of Switzer et al. 2019.

Skies have nside 256, and eight bins from ell = 100 to 500. Two hundred take 7 to 15 minutes of one core.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/mock_skies.py isotropic 200
    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/mock_skies.py anisotropic 200
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from faintline import Analysis
from faintline.cleaning import apodise, clean_spectra
from faintline.config.mock_maps import MockMapsConfig
from faintline.config.schema import read_config
from faintline.likelihoods import BandpowerLikelihood
from faintline.pipeline.overdensity import Footprint, overdensity
from faintline.pipeline.sky_spectra import estimator_for, measure_sky
from faintline.pipeline.sphere_mocks import APODISATION_DEG, GALACTIC_APODISATION_DEG
from faintline.theory import RedshiftDistribution

CONFIGS = Path(__file__).parents[1] / "configs"
NSIDE, EDGES = 256, np.arange(100, 501, 50)
BANDS, TEMPLATES, TRACERS = ["p353", "p545", "p857"], ["hi", "stars"], ["qso", "lrg"]


class Experiment:
    def __init__(self, isotropic):
        config = read_config(CONFIGS / "planck_boss_maps.toml", MockMapsConfig)
        dust = config.mock.milky_way.model_copy(update={"isotropic": isotropic})
        survey = config.mock.model_copy(update={"nside": NSIDE, "milky_way": dust})
        self.sphere, self.model = config.model_copy(update={"mock": survey}).build_mock(CONFIGS, {})
        self.true_line = self.model.derived(self.model.prior.start)["I_CII"]
        survey = self.sphere.survey
        mask = apodise(survey.galactic_mask(), GALACTIC_APODISATION_DEG)
        mask *= apodise(survey.source_mask(), APODISATION_DEG)
        self.footprints = {
            name: Footprint.of(each, NSIDE, "galactic", apodise_deg=APODISATION_DEG)
            for name, each in self.sphere.completeness.items()
        }
        transfers = dict(zip(survey.maps, self.sphere.transfers, strict=False))
        self.estimator = estimator_for(mask, transfers, self.footprints, EDGES)

    def measure(self, seed):
        """Every spectrum of one sky, and the model's sky with its catalogues' own n(z)."""
        maps, catalogues = self.sphere.draw(seed)
        tracers = {name: overdensity(each, self.footprints[name]) for name, each in catalogues.items()}
        sky = self.model.sky
        counted = {
            name: replace(sky[name], nz=RedshiftDistribution(*each.nz)) for name, each in tracers.items()
        }
        return measure_sky(self.estimator, maps, tracers), replace(sky, fields={**sky.fields, **counted})

    def expected(self, spectra):
        places = np.vectorize(self.sphere.survey.names.index)(spectra.row_fields).T
        return (spectra.windows.weights.toarray() * self.sphere.expected()[tuple(places)]).sum(axis=1)

    def fit(self, spectra, sky, maps, seed, known=()):
        """The posterior's mean and width of I_CII, from these maps crossed with both tracers.

        The `known` parameters are fixed at their truth.
        """
        data = spectra.select(np.isin(spectra.field1, maps) & np.isin(spectra.field2, TRACERS))
        likelihoods = self.model.mock(np.random.default_rng(seed)) | {"cross": BandpowerLikelihood(data)}
        unused = {f"alpha_{name}": 0.0 for name in TEMPLATES if name not in maps}
        fixed = {name: self.model.priors[name].start for name in known} | unused
        result = Analysis(sky, likelihoods, self.model.parameters | fixed).sample(seed=seed, ess=1000)
        return result.samples.mean("I_CII"), result.samples.std("I_CII")

    def parts(self, spectra):
        """The true continuum and line in the spectrum of each band with the quasars."""
        data = spectra.select(np.isin(spectra.field1, BANDS) & (spectra.field2 == "qso"))
        truth = dict(zip(self.model.names, self.model.prior.start, strict=True)) | self.model.fixed
        parts = Analysis(self.model.sky, {"bands": BandpowerLikelihood(data)}, truth).components()["bands"]
        return (parts["dust"] + parts["tSZ"]).reshape(3, -1), parts["CII"].reshape(3, -1)

    def clean_first(self, spectra, continuum, line):
        """The share of the continuum that cleaning leaves, and I_CII if it is taken to leave none, or all.

        These fits are told the truth of every other parameter.
        """
        cleaned, kappa = clean_spectra(spectra, "p545", ["p353", "p857"], ["qso"], "clean")
        weights = np.linalg.solve(cleaned.covariance, line[1])
        weights *= self.true_line / (weights @ line[1])
        left = weights @ (continuum[1] - kappa @ continuum[[0, 2]]) / (weights @ continuum[1])
        error = np.sqrt(weights @ cleaned.covariance @ weights)
        return left, (weights @ cleaned.value, error), (weights @ (cleaned.value - continuum[1]), error)


def report_spectra(spectra, values, variances, expected, isotropic):
    scatter, stated = values.std(axis=0, ddof=1), np.sqrt(variances.mean(axis=0))
    pulls = (values.mean(axis=0) - expected) / scatter * np.sqrt(len(values))
    groups = {
        f"{kind} x {tracer}": (names, [tracer])
        for kind, names in (("bands", BANDS), ("templates", TEMPLATES))
        for tracer in TRACERS
    }
    groups |= {f"{name} x {name}": ([name], [name]) for name in TRACERS}
    groups |= {"maps x maps": (BANDS + TEMPLATES,) * 2}
    print("spectra           rows  bias [%]       rms of bias / its error  scatter / error, range")
    for label, (first, second) in groups.items():
        rows = np.isin(spectra.field1, first) & np.isin(spectra.field2, second)
        amplitudes = values[:, rows] @ (weights := expected[rows] / scatter[rows] ** 2)
        bias = "-"
        if label.split()[0] != "templates" and (isotropic or label != "maps x maps"):
            amplitudes *= 100 / (expected[rows] @ weights)
            bias = f"{amplitudes.mean() - 100:+.2f} +- {amplitudes.std() / np.sqrt(len(values)):.2f}"
        ratio = scatter[rows] / stated[rows]
        print(
            f"{label:17} {rows.sum():4}  {bias:14} {np.sqrt(np.mean(pulls[rows] ** 2)):23.2f}"
            f"  {ratio.mean():15.3f}, {ratio.min():.2f} to {ratio.max():.2f}"
        )


def report_fits(fits, truth):
    print(f"I_CII, truly {truth:.0f} Jy/sr   mean +- its error  stated error  scatter  within 1, 2 errors")
    for label, results in fits.items():
        means, errors = np.transpose(results)
        inside = [np.mean(np.abs(means - truth) < count * errors) for count in (1, 2)]
        print(
            f"{label:27} {means.mean():8.0f} +- {means.std() / np.sqrt(means.size):4.0f}"
            f" {errors.mean():13.0f} {means.std(ddof=1):8.0f}  {inside[0]:.1%}, {inside[1]:.1%}"
        )


if __name__ == "__main__":
    isotropic, count = sys.argv[1] == "isotropic", int(sys.argv[2])
    experiment, values, variances, left, fits = Experiment(isotropic), [], [], [], {}
    for seed in range(1, count + 1):
        spectra, sky = experiment.measure(seed)
        if seed == 1:
            expected, parts = experiment.expected(spectra), experiment.parts(spectra)
        values.append(spectra.value)
        variances.append(spectra.variance)
        share, line_alone, continuum_kept = experiment.clean_first(spectra, *parts)
        left.append(share)
        results = {"joint": experiment.fit(spectra, sky, BANDS, seed)}
        if not isotropic:
            results["joint, with templates"] = experiment.fit(spectra, sky, BANDS + TEMPLATES, seed)
            known = ["b_qso", *(f"alpha_{name}" for name in TEMPLATES)]
            results["joint, b known"] = experiment.fit(spectra, sky, BANDS, seed, known)
            results["templates, b, alpha known"] = experiment.fit(
                spectra, sky, BANDS + TEMPLATES, seed, known
            )
        results |= {"cleaned, as line alone": line_alone, "cleaned, continuum kept": continuum_kept}
        for label, result in results.items():
            fits.setdefault(label, []).append(result)
        if seed % 50 == 0 or seed == count:
            print(f"\nAfter {seed} SYNTHETIC skies. Cleaning leaves {np.mean(left):.1%} of the continuum.")
            report_spectra(spectra, np.array(values), np.array(variances), expected, isotropic)
            report_fits(fits, experiment.true_line)
            sys.stdout.flush()
