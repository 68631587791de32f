"""A posterior, with all that a user does with one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from faintline.analysis.posterior import Posterior
from faintline.analysis.sed import Sed, seds
from faintline.core.errors import InputError, suggest
from faintline.core.files import FilePath
from faintline.core.progress import Report, silent
from faintline.likelihoods.base import Likelihood

if TYPE_CHECKING:
    from faintline.analysis.result import Result


class Analysis(Posterior):
    """A `sky`, its `likelihoods` by name, and their `parameters`, ready to be sampled.

    `parameters` maps names to fixed values or priors; the model's other parameters keep their defaults.
    A likelihood can also be a plain function, from named parameters and line intensities to ln L. Those are
    kept in `own_likelihoods`, and `likelihoods` holds the ones with data.
    `sampler` is a `SamplerSettings`, and `tolerance` the relative error that the grids hold across the prior.
    A galaxy sample's share of a line's light, `share_LINE_SAMPLE`, is made free wherever it is not given and
    would move the fit. Without `find_shares` those add nothing, as suits likelihoods whose data are blank.
    Points are shaped (n, len(names)). A single point, shaped (len(names),), gives a single result.
    """

    def sample(
        self,
        checkpoint: FilePath | None = None,
        *,
        force: bool = False,
        report: Report = silent,
        **settings: int,
    ) -> "Result":
        """Sample until converged. `settings` override the sampler's: `seed`, `ess`, `walkers`, `max_steps`.

        A `checkpoint` file is saved as the run goes and resumed from, unless `force` starts afresh.
        `report(message, fraction)` is told the progress.
        """
        from faintline.analysis.result import sample  # which brings GetDist and emcee

        for name in settings:
            if name not in vars(self.sampler):
                raise InputError(f"the sampler has no setting '{name}'; {suggest(name, vars(self.sampler))}")
        chosen = replace(self.sampler, **settings)
        return sample(self, chosen, Path(checkpoint) if checkpoint else None, force, report)

    def mock(self, rng: np.random.Generator | None, **values: float) -> dict[str, Likelihood[Any]]:
        """The likelihoods, with synthetic data about `predict(**values)`: noisy, unless `rng` is None."""
        if rng is not None and not hasattr(rng, "standard_normal"):  # a seed of 0 would pass for no noise
            raise InputError("rng is a generator, such as np.random.default_rng(1), or None for no noise")
        drawn = {}
        for name, model in self.predict(**values).items():
            if model.ndim > 1:
                raise InputError("a mock is drawn at one point, so give each parameter one number")
            likelihood = self.likelihoods[name]
            value = likelihood.draw(model, rng) if rng else model
            drawn[name] = replace(likelihood, data=replace(likelihood.data, value=value, synthetic=True))
        return drawn

    def seds(self) -> dict[str, Sed]:
        """b dI/dz in Jy/sr from each likelihood's cross-powers with galaxies, with no model of it."""
        return seds(self.sky, self.likelihoods, self.parameters)
