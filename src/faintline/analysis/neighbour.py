"""An analysis in a nearby cosmology, for the derivatives of a forecast."""

from dataclasses import replace

from faintline.analysis.posterior import Posterior
from faintline.core.arrays import Array
from faintline.physics.cosmology import Cosmology


class Neighbour(Posterior):
    """The model of `original` in another `cosmology`.

    It has the same grids, so that their errors cancel in a difference, and is spared the search for them.
    """

    def __init__(self, original: Posterior, cosmology: Cosmology) -> None:
        self._repeated = original._choices
        sky = replace(original.sky, cosmology=cosmology)
        super().__init__(sky, original._given, original.parameters, tolerance=original.tolerance)

    def _refuse_idle_parameters(self, points: Array) -> None:
        """The original has passed this check."""
