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
from faintline.calibration.ensemble import Ensemble, Record
from faintline.calibration.fields import Variant, run_field
from faintline.calibration.fitting import fit_prior
from faintline.calibration.plan import MAIN, CalibrationPlan, Validation
from faintline.calibration.runner import affordable_workers, run_missing
from faintline.calibration.saved_fields import fields_folder, identity_of
from faintline.calibration.validation import BRIGHT_CO, Trial, validate_priors
from faintline.core.display import Shown, described
from faintline.core.errors import InputError, suggest
from faintline.core.files import FilePath
from faintline.core.output import writing
from faintline.core.progress import Report, silent
from faintline.inference.priors import Prior
from faintline.pipeline import Recipe
from faintline.plots.cube_tables import calibration_tables
from faintline.records.measurements import Bandpowers
from faintline.records.residuals import ResidualPrior
from faintline.simulation import SkyModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These keep the three sets of skies apart from each other, and from those of other commands.
_CALIBRATION, _VALIDATION, _MOCK = 2, 3, 4
_MOST_PANELS = 6


def calibrate(
    recipe: Recipe,
    model: SkyModel | None = None,
    *,
    noise_Jy_sr: ArrayLike = CalibrationPlan.noise_Jy_sr,
    fields: int = CalibrationPlan.fields,
    draws: Mapping[str, Prior] | None = None,
    variants: Mapping[str, ArrayLike] | None = None,
    validation: Validation | None = None,
    seed: int = CalibrationPlan.seed,
    workers: int | None = 1,
    max_memory_GB: float | None = None,
    folder: FilePath | None = None,
    report: Report = silent,
) -> "Calibration":
    """Follow a recipe on mock fields, and fit a prior to what it leaves, as `faintline calibrate` does.

    recipe: that of the data, such as `measurement.recipe`.
    model: the `SkyModel` of the mock skies. Its survey takes the recipe's mass limits.
    noise_Jy_sr: the rms of the white noise in a voxel: one value, or one for each channel.
    fields: how many. At least 20, and one more for each drawn parameter.
    draws: priors of the model's parameters that each field draws anew, by names such as "co.log10_norm".
    variants: other values of `noise_Jy_sr`, by name, with which the same skies are also observed.
    validation: a `Validation`, to test the prior on other fields.
    seed: of the skies and their noise.
    workers: the number of processes, or None for one a core. They import the main module, so a script
        that asks for several must do its work under `if __name__ == "__main__":`.
    max_memory_GB: what the workers may take together. By default, the machine's memory.
    folder: where to keep each finished field, so that a later call resumes or adds to them.
    report: is called with a message and the share that is done.
    """
    plan = CalibrationPlan(
        recipe, model or SkyModel(), noise_Jy_sr, variants or {}, draws or {}, fields, seed
    )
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
    """Run the fields that `folder` lacks, or all if there is none, and fit the priors."""

    def run(kind: str, series: int, count: int, variants: Mapping[str, Variant]) -> list[Record]:
        jobs = {
            f"{kind}_{n + 1:04d}.npz": partial(run_field, plan, series, n, variants) for n in range(count)
        }
        return run_missing(jobs, folder, workers, report, f"{kind.partition('_')[0].capitalize()} fields")

    variants = {name: Variant(instrument) for name, instrument in plan.instruments.items()}
    plan.model.cosmology.hubble(0.0)  # CAMB runs once here, not in every worker
    ensemble = Ensemble(plan, run("calibration", _CALIBRATION, plan.fields, variants), MAIN)
    (mock,) = run("mock", _MOCK, 1, variants)
    unseen = []
    if validation:
        tried = variants | {BRIGHT_CO: Variant(plan.instruments[MAIN], validation.co_factor)}
        unseen = run(f"validation_x{validation.co_factor:g}", _VALIDATION, validation.fields, tried)

    with threadpool_limits(1):
        priors = {name: fit_prior(replace(ensemble, variant=name)) for name in variants}
        mocks = {name: next(Ensemble(plan, [mock], name).bandpowers()) for name in variants}
        powers = (mock["true"] @ ensemble.weights).tolist()
        truth = {
            f"P_{plan.recipe.line}_{s.tag}": p for s, p in zip(priors[MAIN].spectra, powers, strict=False)
        }
        truth |= dict(zip(plan.draws, mock["draws"].tolist(), strict=True))
        summary: dict[str, Any] = {
            "synthetic": True,
            "seed": plan.seed,
            "n_fields": plan.fields,
            "area_deg2": plan.recipe.geometry.area_deg2,
            "variants": {
                name: {
                    "channels": statistics.channel_summaries(replace(ensemble, variant=name)),
                    "mock_truth": truth,
                }
                for name in variants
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
    """What `calibrate` returns. Powers are in Jy^2/sr.

    priors, mocks: each variant's prior, and its measurement of one more field. The usual one is "main".
    truth: that field's line power in each channel, and its drawn parameters.
    summary: the fields' statistics and any validation, as in summary.json.
    ensemble: the fields' own spectra, such as `ensemble["recovered"]`, shaped (field, spectrum, bin).
    trials: the validation's fits, by kind and then by channel.
    """

    priors: Mapping[str, ResidualPrior]
    mocks: Mapping[str, Bandpowers]
    truth: Mapping[str, float]
    summary: dict[str, Any]
    ensemble: Ensemble
    trials: Mapping[str, list[Trial]]

    def __repr__(self) -> str:
        spectra = [spectrum.tag for spectrum in self.prior.spectra]
        return described(self, fields=self.prior.n_fields, spectra=spectra, variants=list(self.priors))

    @property
    def prior(self) -> ResidualPrior:
        """The prior for `noise_Jy_sr`, to give to `MaskedLineLikelihood`."""
        return self.priors[MAIN]

    @property
    def mock(self) -> Bandpowers:
        """The measurement of a field that the prior never saw, on which to try a fit."""
        return self.mocks[MAIN]

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        names = [*(named("prior", variant) for variant in self.priors), "scatter", "mask_bias"]
        return [*names, "validation"] if self.trials else names

    def plot(self, figure: str = "prior") -> "Figure":
        """One `figure`: "prior" or "prior_VARIANT", "scatter", "mask_bias" or "validation"."""
        from faintline.plots import calibration as plots

        if figure not in self.figures:
            raise InputError(f"there is no figure '{figure}'; {suggest(figure, self.figures)}")
        fields, plan = self.ensemble, self.ensemble.plan
        recipe, grid = plan.recipe, plan.recipe.grid
        k = grid.centres[grid.reported]
        titles = [
            f"{recipe.geometry.frequencies[channel]:g} GHz, z = {recipe.redshift(channel):.1f}"
            for channel in plan.channels[:_MOST_PANELS]
        ]
        if figure == "scatter":
            return plots.scatter_between_fields(k, statistics.range_powers(fields), titles)
        if figure == "mask_bias":
            modes = grid.counts[grid.reported] * np.prod(grid.shape) / grid.size
            return plots.mask_bias(k, statistics.mask_ratios(fields)[:, :_MOST_PANELS], modes, titles)
        if figure == "validation":
            return plots.coverage(self.trials, titles)
        variant = figure.partition("_")[2] or MAIN
        return plots.fitted_distributions(self.priors[variant], replace(fields, variant=variant).quantities())

    def _shown(self) -> Iterable[Any]:
        return calibration_tables(self.summary)
