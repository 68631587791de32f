"""`faintline mock`: draw synthetic data from a config's model, and write a config that fits them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from faintline.config.drawn import point_at, truth_note, whole_truth, write_drawn
from faintline.config.paths import inputs_of, relocated
from faintline.config.survey import CubeSurveyConfig, SurveyConfig, read_fit_or_survey
from faintline.config.tables import TableKeys
from faintline.core.errors import located
from faintline.core.output import writing
from faintline.forecast.cube_survey import CubeSurvey
from faintline.forecast.mock import mock_survey
from faintline.io.stored import write_toml
from faintline.io.tables import write_table
from faintline.likelihoods import Likelihood
from faintline.theory import Galaxies, RedshiftDistribution

_CURVE_NOTE = "The n(z) that the survey's per_Mpc3 gives."


def mock(
    path: Path,
    folder: Path,
    truth: Mapping[str, float],
    *,
    seed: int | None = None,
    noise: bool = True,
    force: bool = False,
) -> tuple[Path, dict[str, float]]:
    """Draw at `truth`, with other parameters at their start. Returns the new config and the whole truth.

    The mock has the rows, windows and covariance of the config's own data, after their cuts.
    For a survey, they are those that it would have if the sky were `truth`.
    """
    config = read_fit_or_survey(path)
    seed = config.sampler.seed if seed is None else seed
    rng = np.random.default_rng(seed) if noise else None
    curves: dict[str, RedshiftDistribution] = {}
    target = folder / f"{path.stem}_mock.toml"
    if isinstance(config, SurveyConfig | CubeSurveyConfig):
        with located(path):
            plan = config.plan(path.parent)
            drawn, truth = mock_survey(plan.survey, plan.parameters, rng, truth, likelihoods=plan.likelihoods)
        table = relocated(plan.config, path.parent, folder)
        own = {name: _table_of(each) for name, each in drawn.items() if name not in plan.likelihoods}
        table["likelihoods"] = own | table["likelihoods"]
        if isinstance(plan.survey, CubeSurvey):
            curves = _point_at_curves(table["fields"], plan.survey, target)
    else:
        analysis = config.build(path)
        table = relocated(config, path.parent, folder)
        with located("--at"):
            drawn = analysis.mock(rng, **truth)
        truth = whole_truth(analysis, truth)
    note = truth_note(truth, seed if noise else None)
    data = {name: each.data for name, each in drawn.items()}
    files = point_at(table["likelihoods"], data, target)
    with writing(folder, inputs_of(config, path), force=force, last=target.name) as output:
        output.claim([target.name, *files, *curves])
        for file, nz in curves.items():
            write_table(output.stage / file, {"z": nz.z, "nz": nz.nz}, [_CURVE_NOTE], synthetic=True)
        write_drawn(data, output.stage / target.name, note)
        write_toml(output.stage / target.name, table, f"A fit to SYNTHETIC DATA. {note}")
    return target, dict(truth)


def _table_of(likelihood: Likelihood[Any]) -> dict[str, Any]:
    """The keys of one of a survey's own likelihoods, but for those of its data."""
    keys = {key: getattr(likelihood, key, None) for key in ("kind", "limber", "rsd", "sigma_z")}
    keys["transition"] = getattr(likelihood, "transition", None) or None
    return {key: value for key, value in keys.items() if value is not None}


def _point_at_curves(
    fields: Mapping[str, Any], survey: CubeSurvey, target: Path
) -> dict[str, RedshiftDistribution]:
    """A table of P(k) holds no n(z), so each that the survey made gets a file beside the config `target`."""
    curves = {}
    for name, entry in survey.observed_sky.fields.items():
        if isinstance(entry, Galaxies) and name in survey.fields and survey.fields[name].per_Mpc3 is not None:
            for key in TableKeys.model_fields:
                fields[name].pop(key, None)
            fields[name]["nz"] = file = f"{target.stem}_{name}_nz.csv"
            curves[file] = entry.nz
    return curves
