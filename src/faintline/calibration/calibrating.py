"""From a recipe to its residual prior: many mock fields, a fit to them, and a test on other fields."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from faintline.calibration import statistics
from faintline.calibration.ensemble import Ensemble, Record, from_format_1
from faintline.calibration.fields import run_field
from faintline.calibration.fitting import fit_prior
from faintline.calibration.measurement import CubeMeasurement
from faintline.calibration.observing import Variant
from faintline.calibration.plan import MAIN, CalibrationPlan, Validation
from faintline.calibration.planning import plan_for
from faintline.calibration.predicted import predicted_powers, with_theory
from faintline.calibration.runner import affordable_workers, run_missing
from faintline.calibration.saved_fields import as_begun, fields_folder, identity_of
from faintline.calibration.validation import BRIGHT_CO, Trial, validate_priors
from faintline.core.display import Shown, described
from faintline.core.errors import InputError, suggest
from faintline.core.files import FilePath
from faintline.core.output import writing
from faintline.core.progress import Report, silent
from faintline.inference.priors import Prior
from faintline.likelihoods import masked_values
from faintline.pipeline import Recipe
from faintline.plots.cube_tables import calibration_tables
from faintline.records.catalogues import Completeness
from faintline.records.empirical import EmpiricalPrior
from faintline.records.measurements import Bandpowers
from faintline.records.power_spectra import Multipoles
from faintline.simulation import SkyModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These keep the three sets of skies apart from each other, and from those of other commands.
_CALIBRATION, _VALIDATION, _MOCK = 2, 3, 4


def calibrate(
    recipe: CubeMeasurement | Recipe,
    model: SkyModel | None = None,
    *,
    completeness: float | Prior | Completeness | None = None,
    noise_Jy_sr: ArrayLike | None = None,
    power_3d: bool | None = None,
    fields: int = CalibrationPlan.fields,
    draws: Mapping[str, Prior | float] | None = None,
    faint_scatter: float = CalibrationPlan.faint_scatter,
    variants: Mapping[str, ArrayLike] | None = None,
    validation: Validation | None = None,
    seed: int = CalibrationPlan.seed,
    workers: int | None = 1,
    max_memory_GB: float | None = None,
    folder: FilePath | None = None,
    report: Report = silent,
) -> "Calibration":
    """Follow a recipe on mock fields, and keep what it leaves as a prior, as `faintline calibrate` does.

    recipe: what `measure` returned, whose footprint, depth, flags and noise the fields then have.
        Or a bare `Recipe`, for whole fields of even depth.
    model: the `SkyModel` of the mock skies. Its survey takes the recipe's mass limits.
    completeness: the share of the galaxies above those limits that the catalogue lists: a number, a prior
        or a `Completeness`. It must be stated for a measurement, and is 1 for a bare recipe.
    noise_Jy_sr: for a bare recipe, the rms of white noise in a voxel: one value, or one for each channel.
    power_3d: whether the prior is for the 3D spectra or the angular ones. By default it is for any 3D ones.
    fields: how many. At least 20, and one more for each drawn parameter.
    draws: priors of the model's parameters that each field draws anew, by names such as "co.log10_norm".
        For a measurement, "widths.fwhm_km_s" is drawn from 200 to 400 unless it is given, if only as 0.
    faint_scatter: how far the uncatalogued galaxies' lines may be from what the stack predicts, in dex.
    variants: other values of `noise_Jy_sr`, by name, with which the same skies are also observed.
    validation: a `Validation`, to test the prior on other fields.
    seed: of the skies and their noise.
    workers: the number of processes, or None for one a core. They import the main module, so a script
        that asks for several must do its work under `if __name__ == "__main__":`.
    max_memory_GB: what the workers may take together. By default, the machine's memory.
    folder: where to keep each finished field, so that a later call resumes or adds to them.
    report: is called with a message and the share that is done.
    """
    options = {"variants": variants or {}, "fields": fields, "seed": seed, "faint_scatter": faint_scatter}
    plan = plan_for(recipe, model or SkyModel(), draws or {}, completeness, noise_Jy_sr, power_3d, **options)
    workers = affordable_workers(plan, workers, max_memory_GB)
    with ExitStack() as stack:
        saved = None
        if folder is not None:
            stack.enter_context(writing(Path(folder), force=False))
            saved = fields_folder(Path(folder), identity_of(plan), {}, remedy="choose another folder")
        return run_calibration(plan, validation, workers, saved, report)


def run_calibration(
    plan: CalibrationPlan, validation: Validation | None, workers: int, folder: Path | None, report: Report
) -> "Calibration":
    """Run the fields that `folder` lacks, or all if there is none, and make the priors."""
    plan = as_begun(plan, folder) if folder else plan

    def run(kind: str, series: int, count: int, variants: Mapping[str, Variant]) -> list[Record]:
        field = partial(run_field, plan, series, variants=variants, to_fit=series != _CALIBRATION)
        jobs = {f"{kind}_{number + 1:04d}.npz": partial(field, number) for number in range(count)}
        records = run_missing(jobs, folder, workers, report, f"{kind.partition('_')[0].capitalize()} fields")
        return [each if f"{MAIN}.residual" in each else from_format_1(plan, each) for each in records]

    variants = {name: Variant(noise) for name, noise in plan.noises.items()}
    plan.model.cosmology.hubble(0.0)  # CAMB runs once here, not in every worker
    ensemble = Ensemble(plan, run("calibration", _CALIBRATION, plan.fields, variants), MAIN)
    (mock,) = run("mock", _MOCK, 1, variants)
    unseen = []
    if validation:
        tried = variants | {BRIGHT_CO: Variant(plan.noises[MAIN], validation.co_factor)}
        unseen = run(f"validation_x{validation.co_factor:g}", _VALIDATION, validation.fields, tried)

    with threadpool_limits(1):
        priors = {name: fit_prior(replace(ensemble, variant=name)) for name in variants}
        theory = predicted_powers(ensemble)
        priors = {name: with_theory(prior, theory) for name, prior in priors.items()}
        mocks = {name: next(Ensemble(plan, [mock], name).bandpowers()) for name in variants}
        truth = dict(zip(plan.draws, mock["draws"].tolist(), strict=True))
        for kind, powers in (("_seen", mock[f"{MAIN}.masked"]), ("", mock["true"])):
            for spectrum, power in zip(priors[MAIN].spectra, powers[: plan.autos], strict=False):
                truth[f"P_{plan.recipe.line}{kind}_{spectrum.tag}"] = float(power @ ensemble.weights)
        summary: dict[str, Any] = {
            "synthetic": True,
            "line": plan.recipe.line,
            **({"power_3d": True} if plan.in_3d else {}),
            "seed": plan.seed,
            "n_fields": plan.fields,
            "area_deg2": priors[MAIN].recipe.area_deg2,
            "scaled_by_stack": priors[MAIN].stacks is not None,
            "variants": {
                name: {
                    "channels": statistics.channel_summaries(replace(ensemble, variant=name), prior),
                    "error_scale": prior.error_scale,
                    "mock_truth": truth,
                }
                for name, prior in priors.items()
            },
        }
        trials = {}
        if validation:
            report("Fitting the validation fields", None)
            trials = validate_priors(priors, replace(ensemble, records=unseen), validation.co_factor)
            fits = {name: [trial.summary() for trial in channels] for name, channels in trials.items()}
            summary["validation"] = {"n_fields": validation.fields, "fits": fits}
    return Calibration(priors, mocks, truth, summary, ensemble, trials)


def named(stem: str, variant: str) -> str:
    """What a variant's file or figure is called."""
    return stem if variant == MAIN else f"{stem}_{variant}"


@dataclass(frozen=True, eq=False)
class Calibration(Shown):
    """What `calibrate` returns. Angular powers are in Jy^2/sr, and 3D ones in (Jy/sr)^2 Mpc^3.

    priors, mocks: each variant's prior, and its measurement of one more field. The usual one is "main".
    truth: that field's line power in each channel, and its drawn parameters.
    summary: the fields' statistics and any validation, as in summary.json.
    ensemble: the fields' own spectra, such as `ensemble["residual"]`, shaped (field, spectrum, bin).
    trials: the validation's fits, by kind and then by channel.
    """

    priors: Mapping[str, EmpiricalPrior]
    mocks: Mapping[str, Bandpowers | Multipoles]
    truth: Mapping[str, float]
    summary: dict[str, Any]
    ensemble: Ensemble
    trials: Mapping[str, list[Trial]]

    def __repr__(self) -> str:
        spectra = [spectrum.tag for spectrum in self.prior.spectra]
        return described(self, fields=self.prior.n_fields, spectra=spectra, variants=list(self.priors))

    @property
    def prior(self) -> EmpiricalPrior:
        """The prior for the usual noise, to give to `MaskedLineLikelihood`."""
        return self.priors[MAIN]

    @property
    def mock(self) -> Bandpowers | Multipoles:
        """The measurement of a field that the prior never saw, on which to try a fit."""
        return self.mocks[MAIN]

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        names = [named("prior", variant) for variant in self.priors]
        names += [] if self.ensemble.plan.in_3d else ["scatter", "mask_bias"]
        return [*names, "validation"] if self.trials else names

    def plot(self, figure: str = "prior") -> "Figure":
        """One `figure`: "prior" or "prior_VARIANT", "scatter", "mask_bias" or "validation"."""
        from faintline.plots import calibration as plots

        if figure not in self.figures:
            raise InputError(f"there is no figure '{figure}'; {suggest(figure, self.figures)}")
        fields, plan = self.ensemble, self.ensemble.plan
        grid = plan.recipe.grid
        k = grid.centres[grid.reported]
        shown = (self.prior.spectra[place].nu_GHz[0] for place in plan.shown)
        titles = [
            f"{nu:{'.4g' if plan.in_3d else 'g'}} GHz, z = {self.prior.recipe.redshift(nu):.1f}"
            for nu in shown
        ]
        unit = "(Jy/sr)$^2$ Mpc$^3$" if plan.in_3d else "Jy$^2$/sr"
        if figure == "scatter":
            return plots.scatter_between_fields(k, statistics.range_powers(fields), titles)
        if figure == "mask_bias":
            modes = grid.counts[grid.reported] * np.prod(grid.shape) / grid.size
            return plots.mask_bias(k, statistics.mask_ratios(fields), modes, titles)
        if figure == "validation":
            return plots.coverage(self.trials, titles, unit)
        prior = self.priors[figure.partition("_")[2] or MAIN]
        values = {
            "residual": masked_values.residuals(prior, prior.usual_stack),
            "leak": masked_values.leaks(prior),
        }
        values |= masked_values.shares(prior)
        return plots.field_distributions(
            {name: table[plan.shown] for name, table in values.items()}, titles, unit
        )

    def _shown(self) -> Iterable[Any]:
        return calibration_tables(self.summary)
