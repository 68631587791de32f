"""The sky that a model describes, and its curves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.records.windows import Windows
from faintline.theory import count_curves, curves, power_curves
from faintline.theory.observables.line_of_sight import LineOfSight
from faintline.theory.settings import SkySettings


@dataclass(frozen=True, repr=False)
class Sky(SkySettings):
    """Named `fields`, and the settings of the model behind them. Its methods give the model's curves.

    `cosmology` is a `Cosmology`, and `pressure` the `Pressure` of hot gas.
    `z_range` limits the integrals that no tracer or redshift bin limits. Without it the dust's
    continuum runs from 0.05 to 6, and nothing else is cut.
    Fits report line intensities at the redshift `z_pivot`. `lines` holds a `LineModel`, an `EmissionLine` or
    a rest frequency in GHz, by name; a model of "CO" is the whole ladder's.
    `co_ladder` is L_J / L_1 from J = 1 upward. `dust` names the continuum's model: "shang12" or "maniyar21".

    `sed(nu, z, ...)` replaces the dust's spectrum, at rest frequencies in GHz. `luminosity(M, z, ...)`
    replaces its dependence on halo mass and redshift, as L_IR in Lsun. Further arguments name parameters.

    In every curve, `values` are parameters by name, and the rest keep their defaults. Any can be arrays of
    samples, all of one length, which add a first axis to the result.
    """

    def spectra(
        self,
        pairs: Iterable[Sequence[str]],
        ell: ArrayLike | Windows,
        *,
        limber: bool | None = None,
        rsd: bool | None = None,
        line_shot_noise: bool = True,
        dust_shot_noise: bool = True,
        transition: ArrayLike = 0.0,
        **values: ArrayLike,
    ) -> Array:
        """C_ell of `pairs` of fields, shaped (pair, ell), in Jy/sr for each intensity field, times sr.

        `ell` holds multipoles, or is `Windows`. Limber's approximation is corrected if it is off by 1%, with
        distortions in redshift space. `limber` can insist on it or on the correction, and `rsd=False` leaves
        the distortions out. The lines' shot noise is included, unless `line_shot_noise` is false; with a
        sample that has only a bias, that needs its share. So is the dust's where a field has a flux cut,
        unless `dust_shot_noise` is false. `transition` scales the correction between one- and two-halo
        terms. It and the parameters' `values` are numbers, or arrays of samples.
        """
        if np.any(transition) or curves.TRANSITION in self.parameter_names:
            values = {**values, curves.TRANSITION: transition}
        shot_noise = bool(line_shot_noise), bool(dust_shot_noise)
        return curves.spectra(self, pairs, ell, LineOfSight(limber, rsd), values, shot_noise)

    def intensity(self, line: str, z: ArrayLike, **values: ArrayLike) -> Array:
        """The mean intensity of `line` from the redshifts `z`, in Jy/sr. For "CO" it is that of J = 1-0.

        `values` are parameters, or arrays of samples. A built-in line needs its amplitude, such as `r_CII`.
        """
        return curves.intensity(self, line, z, values)

    def line_bias(self, line: str, z: ArrayLike, **values: ArrayLike) -> Array:
        """The linear bias of `line` at the redshifts `z`. `values` are parameters, or arrays of samples."""
        return curves.line_bias(self, line, z, values)

    def shot_power(self, line: str | Sequence[str], z: ArrayLike, **values: ArrayLike) -> Array:
        """The shot noise of `line`, or between a pair of lines, at the redshifts `z`, in (Jy/sr)^2 Mpc^3.

        It is that at k = 0, where lines' widths take nothing. `values` are parameters, or arrays of samples.
        """
        return curves.shot_power(self, line, z, values)

    def power(
        self,
        line: str | Sequence[str],
        k: ArrayLike,
        z: float | None = None,
        multipole: int = 0,
        *,
        rsd: bool = True,
        **values: ArrayLike,
    ) -> Array:
        """A `multipole` of the 3D spectrum of `line` at `k` (1/Mpc) and `z`, in (Jy/sr)^2 Mpc^3.

        `line` can also be a `LineCube` field, which has its own z, or a pair of lines, cubes and galaxies.
        Shot noise is included, and `rsd=False` leaves out Kaiser's term. `values` are parameters, or arrays.
        """
        return power_curves.multipoles(self, line, k, multipole, values, z=z, rsd=rsd)

    def power_at(
        self,
        line: str | Sequence[str],
        k_perp: ArrayLike,
        k_par: ArrayLike,
        z: float | None = None,
        *,
        rsd: bool = True,
        **values: ArrayLike,
    ) -> Array:
        """As `power`, of single modes. `k_perp` and `k_par`, in 1/Mpc, broadcast to the result's shape.

        `line`, `z`, `rsd` and `values` are as there.
        """
        return power_curves.at_modes(self, line, k_perp, k_par, values, z=z, rsd=rsd)

    def luminosity_function(
        self, line: str, log10_L_edges: ArrayLike, z: ArrayLike, *, unit: str = "Lsun", **values: ArrayLike
    ) -> Array:
        """The galaxies of `line` per dex and Mpc^3, averaged between `log10_L_edges`, at the redshifts `z`.

        It is shaped (z, bin), or (bin,) for one z. `unit` is that of L: "Lsun", or "K km/s pc^2" for L'.
        `values` are parameters, or arrays of samples.
        """
        return count_curves.luminosity_function(self, line, log10_L_edges, z, unit, values)

    def mean_level(self, fields: str | Iterable[str], **values: ArrayLike) -> Array:
        """The mean over the sky of each of `fields`, in Jy/sr, or y itself. One name gives one number.

        `values` are parameters, or arrays of samples.
        """
        return curves.mean_level(self, fields, values)

    def tomography(self, fields: str | Iterable[str], z_edges: ArrayLike, **values: ArrayLike) -> Array:
        """b dI/dz of `fields` in Jy/sr, or b dy/dz, averaged between the redshifts `z_edges`.

        It is shaped (field, bin), or (bin,) for one name. `values` are parameters, or arrays of samples.
        """
        return curves.tomography(self, fields, z_edges, values)
