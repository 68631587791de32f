"""An analysis in a nearby cosmology, for the derivatives of a forecast."""

from dataclasses import replace

from faintline.analysis.posterior import Posterior
from faintline.core.arrays import Array
from faintline.likelihoods.power_3d import Power3DLikelihood
from faintline.physics.cosmology import Cosmology


class Neighbour(Posterior):
    """The model of `original` in another `cosmology`.

    It has the same grids, so that their errors cancel in a difference, and is spared the search for them.
    """

    def __init__(self, original: Posterior, cosmology: Cosmology) -> None:
        self._repeated = original._space.choices
        # The wavenumbers of 3D data stay where the original's distances put them.
        likelihoods = {
            name: replace(each, fiducial=each.fiducial or each.data.fiducial or original.sky.cosmology)
            if isinstance(each, Power3DLikelihood)
            else each
            for name, each in original._given.items()
        }
        parameters = original.parameters | {name: original.priors[name] for name in original.nuisance_names}
        sky = replace(original.sky, cosmology=cosmology)
        super().__init__(sky, likelihoods, parameters, tolerance=original.tolerance, find_shares=False)

    def _refuse_idle_parameters(self, points: Array) -> None:
        """The original has passed this check."""
