"""The likelihood of 3D power spectra."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError, require_type, suggest
from faintline.likelihoods.base import HaloModelLikelihood, Layout, title_of
from faintline.physics.cosmology import Cosmology
from faintline.physics.units import line_unit_in_jy_sr
from faintline.records.modes import Modes
from faintline.records.power_spectra import LENGTHS_IN, Multipoles, PowerCells, PowerSpectra
from faintline.records.recipes import StoredRecipe
from faintline.theory.emission import Emission
from faintline.theory.fields import Galaxies, LineCube
from faintline.theory.observables.power_3d import Power3D, coincide
from faintline.theory.settings import SkySettings, unit_of
from faintline.theory.tracers_3d import rest_frequency

_SYMBOLS = {"P": "P", "kP": r"k\,P", "Delta2": r"\Delta^2"}
_MAX_SLICES = 20  # values of k_par that each get a panel
_ROUNDED_Z = 5e-3  # in ln(1 + z)
_WEDGES = (0, 0.25, 0.5, 0.75, 1)  # in mu


@dataclass(frozen=True, eq=False, repr=False)
class Power3DLikelihood(HaloModelLikelihood[PowerSpectra]):
    """3D spectra of line cubes and galaxies: `data` are `Multipoles` or `PowerCells`.

    `fiducial` is the cosmology whose distances placed the data, if it is not the sky's and they do not say.
    `sigma_z` gives galaxy fields the rms error of their redshifts, in place of any that the data record.
    `rsd = False` leaves out Kaiser's term. `n_simulations` counts any mocks that gave the covariance.
    """

    fiducial: Cosmology | None = None
    sigma_z: Mapping[str, float] = field(default_factory=dict)
    rsd: bool = True

    kind = "power_3d"

    def __post_init__(self) -> None:
        require_type(PowerSpectra, "data", self.data)
        super().__post_init__()
        if (own := self.data.fiducial) and self.fiducial not in (None, own):
            raise InputError("fiducial: the data record the cosmology that placed them, so leave it out")
        for name, error in self.sigma_z.items():
            if name not in self._names:
                raise InputError(f"sigma_z: the data have no field '{name}'; {suggest(name, self._names)}")
            if not 0 <= error <= 1:
                raise InputError(f"sigma_z.{name} = {error:g} is outside the accepted range, 0 to 1")

    @property
    def _names(self) -> list[str]:
        return np.unique(self.data.row_fields).tolist()

    def observable(self, emission: Emission) -> Power3D:
        sky = emission.sky
        for name in self.sigma_z:
            if not isinstance(sky[name], Galaxies):
                raise InputError(f"sigma_z: '{name}' is not a galaxies field")
        cubes = {name: entry for name in self._names if isinstance(entry := sky[name], LineCube)}
        if cubes and (losses := StoredRecipe.uncorrected_in(self.data.metadata)):
            raise InputError(
                f"these spectra are not corrected for {' or '.join(losses)}, so this fit would be too low. "
                "Measure them again without transfer.injections = 0 (in Python, injection=None), or fit "
                'power_3d.csv with kind = "masked_cii" and a prior from `faintline calibrate`'
            )
        for name, cube in cubes.items():
            self._require_stated_amplitudes(sky, name, cube)
            self._require_frame_of_windows(name, cube)
        redshifts = sorted(cube.z for cube in cubes.values())
        z = redshifts[0] if redshifts and coincide(redshifts[0], redshifts[-1]) else None
        emission.caveats += self.data.failed_checks
        return Power3D(
            emission,
            self.data.row_fields.tolist(),
            self._modes(sky, cubes),
            z=z,
            fiducial=self.data.fiducial or self.fiducial,
            sigma_z={**(self.data.sigma_z or {}), **self.sigma_z},
            rsd=self.rsd,
            split_interlopers=False,
        )

    def _modes(self, sky: SkySettings, cubes: Mapping[str, LineCube]) -> Modes:
        """The data's. Where they span redshifts, each is weighted for the size of the cubes' unit there."""
        modes = self.data.modes
        if modes.z is None:
            return modes
        z, weight = modes.z.copy(), modes.weight.copy()
        for name, cube in cubes.items():
            powers = (self.data.row_fields == name).sum(axis=1)[modes.row]
            if (model := sky.line_models.get(cube.line)) and model.relation == "amplitudes":
                z[powers > 0] = cube.z  # they describe the whole box
            unit, nu = unit_of(name, self.data.unit), rest_frequency(sky, cube)
            for each in np.unique(z[powers > 0]):
                ratio = sky.unit_size(name, unit) / line_unit_in_jy_sr(unit, nu / (1 + each))
                weight[z == each] *= ratio ** powers[z == each]
        return replace(modes, z=z, weight=weight)

    def share_trials(self, emission: Emission) -> Power3D | None:
        has_galaxies = any(isinstance(emission.sky[name], Galaxies) for name in self._names)
        return self.observable(emission) if has_galaxies else None

    def _require_frame_of_windows(self, name: str, cube: LineCube) -> None:
        if not (windows := self.data.windows):
            return
        if cube.beam_arcmin or cube.channel_GHz:
            raise InputError(
                f"fields.{name}: the data's windows hold the beam and the channels, "
                "so leave out beam_arcmin and channel_GHz"
            )
        measured = windows.z[(self.data.row_fields == name).any(axis=1)]
        if (moved := np.abs(np.log((1 + measured) / (1 + cube.z))) > _ROUNDED_Z).any():
            raise InputError(
                f"fields.{name} has z = {cube.z:g}, but was measured at z = {measured[moved][0]:.4f}"
            )

    def _require_stated_amplitudes(self, sky: SkySettings, name: str, cube: LineCube) -> None:
        """Priors that were meant in the data's unit would otherwise be read in another."""
        model, unit = sky.line_models.get(cube.line), unit_of(name, self.data.unit)
        if model and model.relation == "amplitudes" and model.unit is None and unit != "Jy/sr":
            raise InputError(
                f"the data are in {unit}, but lines.{cube.line} does not say what A_clust and P_shot are in; "
                f'give it unit = "{unit}", or "Jy/sr"'
            )

    def conversion(self, sky: SkySettings) -> Array:
        sizes = {name: sky.unit_size(name, self.data.unit) for name in self._names}
        return self.data.per_power / [sizes[a] * sizes[b] for a, b in self.data.row_fields.tolist()]

    def layout(self, sky: SkySettings) -> Layout:
        data, order = self.data, list(sky.fields)
        pairs = [sorted(pair, key=order.index) for pair in data.row_fields.tolist()]
        symbol = _SYMBOLS[data.quantity]
        if isinstance(data, Multipoles):
            x, axis = data.k, "k"
            symbols = [f"{symbol}_{ell:g}" for ell in data.multipole]
            parts = [f", multipole {ell:g}" if data.multipole.any() else "" for ell in data.multipole]
        else:
            assert isinstance(data, PowerCells)
            x, axis, parts = _slices(data)
            symbols = [symbol] * x.size
        panels = [
            " \N{MULTIPLICATION SIGN} ".join(pair) + part for pair, part in zip(pairs, parts, strict=True)
        ]
        labels = {
            panel: f"${name}${self._unit_label(sky, pair)}"
            for panel, name, pair in zip(panels, symbols, pairs, strict=True)
        }
        named = dict(zip(panels, zip(map(tuple, pairs), parts, strict=True), strict=True))
        rows, columns = (list(dict.fromkeys(side)) for side in zip(*named.values(), strict=True))
        return Layout(
            panels,
            x,
            f"${axis}$ [{'$h$' if data.h else '1'}/Mpc]",
            labels,
            titles={
                panel: title_of(sky, dict.fromkeys(pair)) + part for panel, (pair, part) in named.items()
            },
            cells={panel: (rows.index(pair), columns.index(part)) for panel, (pair, part) in named.items()},
        )

    def _unit_label(self, sky: SkySettings, pair: list[str]) -> str:
        units = [unit_of(name, self.data.unit) for name in pair if isinstance(sky[name], LineCube)]
        if units[1:] and units[0] == units[1]:
            units = [f"({units[0]})$^2$" if "/" in units[0] else f"{units[0]}$^2$"]
        if power := LENGTHS_IN[self.data.quantity]:
            units.append(f"{'(Mpc/$h$)' if self.data.h else 'Mpc'}$^{power}$")
        text = " ".join(units).replace("uK", "\N{MICRO SIGN}K").replace("_CMB", r"$_\mathrm{CMB}$")
        return f" [{text.replace('$$', '')}]" if units else ""


def _slices(data: PowerCells) -> tuple[Array, str, list[str]]:
    """Each row's abscissa, that axis and its panel. Cells that lie on no small grid are drawn in wedges."""
    parts = [f", k_par = {k:.4g}" for k in data.k_par]
    if len(set(parts)) <= min(_MAX_SLICES, max(1, len(parts) // 2)):
        return data.k_perp, r"k_\perp", parts
    k = np.hypot(data.k_perp, data.k_par)
    wedge = np.searchsorted(_WEDGES[1:-1], data.k_par / k)
    return k, "k", [f", mu = {_WEDGES[n]:g} to {_WEDGES[n + 1]:g}" for n in wedge]
