"""The `[likelihoods.*]` tables of luminosity functions and of a band's total shot noise."""

from pathlib import Path
from typing import Annotated, Any, Literal

from faintline.config.data import DataSection
from faintline.config.schema import number_or_list
from faintline.core.errors import InputError
from faintline.io.luminosity_functions import read_luminosity_function
from faintline.io.spectral_shot import read_spectral_shot_power
from faintline.likelihoods.luminosity_function import LuminosityFunctionLikelihood
from faintline.likelihoods.spectral_shot import SpectralShotLikelihood
from faintline.records.spectral_shot import SpectralShotPower
from faintline.theory import Sky


class LuminosityFunctionSection(DataSection):
    """The numbers of a line's galaxies in bins of luminosity; see docs/luminosity_functions.md.

    line: a line that has a relation, or a rung of the CO ladder. A mere ratio such as `r_CII` has no
        luminosity function.
    unit: "Lsun" for L, or "K km/s pc^2" for L'. It is required unless the table's header gives it.
    area_deg2 [deg^2]: the survey's area, or those of its separate fields, which set the variance from field
        to field.
    field_variance: false, in place of an area, leaves that variance out.
    survey: a name for the parameters of that variance. It is needed only if two surveys have the same line
        and redshift.
    """

    kind: Literal["luminosity_function"]
    line: str
    unit: str | None = None
    area_deg2: Annotated[Any, number_or_list()] = None
    field_variance: bool = LuminosityFunctionLikelihood.field_variance
    survey: str | None = None

    def build(self, folder: Path, sky: Sky) -> LuminosityFunctionLikelihood:
        if self.covariance or self.n_simulations:
            raise InputError(
                "a luminosity function takes no covariance or n_simulations; each bin has its own"
            )
        data = self._read(
            folder, lambda path, _, **options: read_luminosity_function(path, self.line, self.unit, **options)
        )
        return LuminosityFunctionLikelihood(data, self.area_deg2, self.field_variance, self.survey)


class SpectralShotSection(DataSection):
    """The shot noise of all the lines in a band; see docs/luminosity_functions.md#a-bands-total-shot-power.

    unit: the values are in this unit squared, times Hz sr. Any unit of a cube will do, and "uK" is
        Rayleigh-Jeans.
    lines: the lines or rungs that count, by default all that shine. `model.z_range` cuts them too.
    """

    kind: Literal["spectral_shot_power"]
    unit: str = SpectralShotPower.unit
    lines: list[str] | None = None

    def build(self, folder: Path, sky: Sky) -> SpectralShotLikelihood:
        data = self._read(folder, read_spectral_shot_power, unit=self.unit)
        return SpectralShotLikelihood(data, self.lines, n_simulations=self.n_simulations)
