"""`faintline mock`: draw synthetic data from a config's model, and write a config that fits them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from faintline.config.drawn import point_at, truth_note, whole_truth, write_drawn
from faintline.config.paths import inputs_of, relocated
from faintline.config.survey import CubeSurveyConfig, SurveyConfig, read_fit_or_survey
from faintline.core.errors import InputError, located
from faintline.core.output import writing
from faintline.forecast.mock import mock_survey
from faintline.forecast.planned import NAME
from faintline.io.stored import write_toml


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
    if isinstance(config, CubeSurveyConfig):
        raise InputError(f"{path}: a survey with k_edges can be forecast, but no data are drawn for it")
    if isinstance(config, SurveyConfig):
        with located(path):
            plan = config.plan(path.parent)
            drawn, truth = mock_survey(plan.survey, plan.parameters, rng, truth, likelihoods=plan.likelihoods)
        table = relocated(plan.config, path.parent, folder)
        own = {"kind": "bandpowers"} | config.survey.model_dump(include={"limber", "rsd"}, exclude_none=True)
        table["likelihoods"] = {NAME: own} | table["likelihoods"]
    else:
        analysis = config.build(path)
        table = relocated(config, path.parent, folder)
        with located("--at"):
            drawn = analysis.mock(rng, **truth)
        truth = whole_truth(analysis, truth)
    target = folder / f"{path.stem}_mock.toml"
    note = truth_note(truth, seed if noise else None)
    data = {name: each.data for name, each in drawn.items()}
    files = point_at(table["likelihoods"], data, target)
    with writing(folder, inputs_of(config, path), force=force, last=target.name) as output:
        output.claim([target.name, *files])
        write_drawn(data, output.stage / target.name, note)
        write_toml(output.stage / target.name, table, f"A fit to SYNTHETIC DATA. {note}")
    return target, dict(truth)
