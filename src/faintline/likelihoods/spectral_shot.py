"""The likelihood of a band's total shot noise, such as mmIME's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faintline.core.errors import InputError
from faintline.likelihoods.base import Layout
from faintline.likelihoods.half_gaussians import HalfGaussianLikelihood
from faintline.records.spectral_shot import SpectralShotPower
from faintline.theory.emission import Emission
from faintline.theory.observables.spectral_shot import SpectralShotNoise
from faintline.theory.settings import SkySettings


@dataclass(frozen=True, eq=False, repr=False)
class SpectralShotLikelihood(HalfGaussianLikelihood[SpectralShotPower]):
    """`data` on the shot noise of all the lines in a band. Lines' widths take nothing from it.

    `lines` names the lines or rungs that count; by default all that shine do.
    `n_simulations` counts any mocks that gave the covariance.
    """

    lines: Sequence[str] | None = None

    kind = "spectral_shot_power"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lines is not None:
            if isinstance(self.lines, str) or not self.lines:
                raise InputError('lines is a list of one or more names, such as ["CO21", "CO32"]')
            object.__setattr__(self, "lines", tuple(self.lines))

    def observable(self, emission: Emission) -> SpectralShotNoise:
        bands = np.column_stack([self.data.nu_min_GHz, self.data.nu_max_GHz])
        return SpectralShotNoise(emission, bands, self.data.unit, self.lines)

    def layout(self, sky: SkySettings) -> Layout:
        data = self.data
        order = np.lexsort([data.nu_max_GHz, data.nu_min_GHz])
        names = [f"{data.nu_min_GHz[row]:g}\N{EN DASH}{data.nu_max_GHz[row]:g} GHz" for row in order]
        unit = f"({data.unit})" if "/" in data.unit else data.unit.replace("uK", r"$\mu$K").replace("_", " ")
        label = rf"$C_\mathrm{{shot}}\,\Delta\nu$ [{unit}$^2$ Hz sr]"
        return Layout([""] * order.size, np.argsort(order).astype(float), "", {"": label}, x_names=names)
