"""What `faintline calibrate` makes of its fields: priors, a mock measurement, a validation and figures."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline.calibration import statistics
from faintline.calibration.fields import Variant
from faintline.calibration.fitting import Ensemble, Record, fit_prior
from faintline.calibration.validation import Trial, bandpowers_of, try_prior
from faintline.config.calibration import MAIN
from faintline.core.progress import Report
from faintline.io.priors import write_prior
from faintline.io.sacc import write_sacc
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline.settings import mask_settings, measurement_settings
from faintline.records.residuals import ResidualPrior

BRIGHT_CO = "bright-CO"
FIGURES = ("scatter", "mask_bias", "validation")


def named(stem: str, variant: str) -> str:
    return stem if variant == MAIN else f"{stem}_{variant}"


def settings_of(fields: Ensemble) -> dict[str, Any]:
    """How the fields were measured, with their median noise."""
    plan = fields.plan
    mask = mask_settings(plan.radius_sigma, plan.redshift_error, plan.widening, plan.model.bright)
    noise = dict(zip(plan.channels, np.median(fields["noise"], axis=0).tolist(), strict=False))
    noise_bias = "white" if plan.fit_noise else "none"
    return measurement_settings(plan.geometry, plan.grid, plan.cleaning, mask, noise_bias, noise)


def write_results(
    folder: Path, fields: Ensemble, variant: Variant, mock: Record
) -> tuple[ResidualPrior, dict[str, Any]]:
    """Write one variant's prior and mock measurement. Returns the prior, and the variant's summary."""
    plan, settings = fields.plan, settings_of(fields)
    noisy = np.broadcast_to(variant.noise_Jy_sr, plan.geometry.frequencies.shape)[plan.channels] > 0
    for channel, levels, has_noise in zip(
        settings["channels"].values(), fields["noise"].T, noisy, strict=False
    ):
        # Without noise the level comes from the sky's own small scales, and varies several times over.
        limits = (levels.min() / 1.2, levels.max() * 1.2) if has_noise else (0, levels.max() * 5)
        channel["noise_Jy_sr"] = [float(f"{limit:.3g}") for limit in limits]
    prior = fit_prior(fields, settings)
    write_prior(folder / f"{named('prior', fields.variant)}.toml", prior)
    one = replace(fields, records=[mock])
    truth = {
        f"P_CII_{s.tag}": power
        for s, power in zip(prior.spectra, (mock["true"] @ one.weights).tolist(), strict=False)
    }
    truth |= dict(zip(plan.draws, mock["draws"].tolist(), strict=True))
    data = bandpowers_of(one, mock, settings_of(one))
    write_sacc(folder / f"{named('mock', fields.variant)}.fits", data, {"truth": json.dumps(truth)})
    return prior, {"channels": statistics.channel_summaries(fields), "mock_truth": truth}


def validate_priors(
    priors: Mapping[str, ResidualPrior], unseen: Ensemble, co_factor: float, report: Report
) -> dict[str, list[Trial]]:
    """Each kind of fit, by name. The first two are the main prior's, with and without its residuals."""

    def attempt(prior: str, sky: str, **options: bool) -> dict[str, list[Trial]]:
        # The same sky with brighter CO has the settings of the ordinary one.
        settings = settings_of(replace(unseen, variant=prior))
        return try_prior(priors[prior], replace(unseen, variant=sky), settings, **options)

    report("Fitting the validation fields", None)
    main = attempt(MAIN, MAIN)
    trials = {
        "with the prior": main["P_CII"],
        "ignoring residuals": attempt(MAIN, MAIN, residuals=False)["P_CII"],
    }
    trials["cosmic mean"] = main["P_CII_mean"]
    trials |= {f"variant {name}": attempt(name, name)["P_CII"] for name in priors if name != MAIN}
    trials[f"CO times {co_factor:g}"] = attempt(MAIN, BRIGHT_CO)["P_CII"]
    if len(unseen.plan.spectra) > len(unseen.plan.channels):
        trials["no cross-spectra"] = attempt(MAIN, MAIN, crosses=False)["P_CII"]
        trials[f"CO times {co_factor:g}, no cross-spectra"] = attempt(MAIN, BRIGHT_CO, crosses=False)["P_CII"]
    return trials


def draw_figures(
    folder: Path, fields: Ensemble, priors: Mapping[str, ResidualPrior], trials: Mapping[str, Sequence[Trial]]
) -> None:
    from faintline.plots import calibration as plots
    from faintline.plots.style import paper_style, save

    grid = fields.plan.grid
    k, modes = grid.centres[grid.reported], grid.counts[grid.reported] * np.prod(grid.shape) / grid.size
    frequencies = fields.plan.geometry.frequencies[fields.plan.channels][:6]
    titles = [f"{nu:g} GHz, z = {LINES_GHZ['CII'] / nu - 1:.1f}" for nu in frequencies]
    with paper_style():
        figures = {
            named("prior", name): plots.fitted_distributions(
                prior, replace(fields, variant=name).quantities()
            )
            for name, prior in priors.items()
        }
        figures["scatter"] = plots.scatter_between_fields(k, statistics.range_powers(fields), titles)
        figures["mask_bias"] = plots.mask_bias(k, statistics.mask_ratios(fields)[:, :6], modes, titles)
        if trials:
            figures["validation"] = plots.coverage(trials, titles)
        for stem, figure in figures.items():
            save(figure, folder / stem, synthetic=True)
