"""The keys of the likelihoods that fit lines over a continuum of free linear modes."""

from typing import Annotated, Any

from faintline.core.measurements import Bandpowers, Tomography
from faintline.likelihoods.linear import LinearLikelihood
from faintline.workflows.config import Section, Setting, setting_or


class LinearSection(Section):
    """The `linear` table of a likelihood, which takes the place of the halo model."""

    lines: dict[str, Annotated[Any, setting_or(dict[str, Setting])]]
    T_d: float = LinearLikelihood.T_d
    beta: float = LinearLikelihood.beta
    modes: list[str] = list(LinearLikelihood.modes)
    evolution: float = LinearLikelihood.evolution
    per_multipole: bool = False
    line_bias: Setting | None = None

    def build(
        self, data: Bandpowers | Tomography, n_simulations: int | None, **sight: bool | None
    ) -> LinearLikelihood:
        """`sight` holds any `limber` and `rsd`."""
        options: dict[str, Any] = self.model_dump() | sight
        return LinearLikelihood(data, **options, n_simulations=n_simulations)
