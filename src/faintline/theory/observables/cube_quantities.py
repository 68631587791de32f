"""What a fit reports of the lines that 3D maps are made of, at those maps' redshifts."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.physics.lines import CO_RUNGS
from faintline.physics.units import line_unit_in_jy_sr
from faintline.records.quantities import Quantity
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, resolve
from faintline.theory.fields import LineCube
from faintline.theory.line_moments import LineMoments, Moment, Transition, transitions_named
from faintline.theory.observables.means import line_quantities


class CubeQuantities:
    """A `Deriver` of each cube's I, bI, b and P_shot, and for CO of its temperature and of rho_H2.

    If one line has cubes at several redshifts, each name ends in its cube's.
    """

    def __init__(self, emission: Emission, space: ParameterSpace, tolerance: float) -> None:
        self._emission, self._space, self._tolerance = emission, space, tolerance
        self.quantities: list[Quantity] = []
        self._parts: list[Callable[[Values], Array]] = []
        cubes = {name: entry for name, entry in emission.sky.fields.items() if isinstance(entry, LineCube)}
        for line in dict.fromkeys(cube.line for cube in cubes.values()):
            for z, suffix in _redshifts({name: cube for name, cube in cubes.items() if cube.line == line}):
                if transition := self._transition(line, z):
                    self._add_line(transition, z, suffix)
        for z, suffix in _redshifts({name: cube for name, cube in cubes.items() if cube.line in CO_RUNGS}):
            if transition := self._transition("CO10", z):
                self._add_gas(transition, z, suffix)
        # A user's parameter can be the bias itself, under the same name.
        taken = {*space.fixed, *space.probes}
        self._kept = [row for row, each in enumerate(self.quantities) if each.name not in taken]
        self.quantities = [self.quantities[row] for row in self._kept]

    def derived(self, free: Values) -> Array:
        points = max(map(len, free.values()), default=1)
        tables = [np.empty((0, points)), *(part(free) for part in self._parts)]
        return np.vstack(tables)[self._kept]

    def _transition(self, line: str, z: float) -> Transition | None:
        found = transitions_named(self._emission, line)
        return found[0] if found and found[0].profile.has_intensity_at(z) else None

    def _predictor(self, z: float, *moments: Moment) -> Callable[[Values], Array]:
        return resolve(LineMoments(moments, np.array([z])), self._space, self._tolerance)

    def _add_line(self, line: Transition, z: float, suffix: str) -> None:
        amplitude = next(each.proportional_to for each in self._emission.lines if each.name == line.owner)
        placed = f"I_{line.name}{suffix} and bI_{line.name}{suffix} are in Jy/sr, at their cube's z = {z:g}."
        plain, biased = (replace(each, note=placed) for each in line_quantities(line.name, z, amplitude))
        roman = rf"\mathrm{{{line.name}}}"
        described = [
            plain,
            biased,
            Quantity(f"b_{line.name}", f"b_{roman}", line=line.name, z=z),
            Quantity(
                f"P_shot_{line.name}",
                rf"P_\mathrm{{shot}}^{roman}\,[\mathrm{{(Jy/sr)^2\,Mpc^3}}]",
                "(Jy/sr)^2 Mpc^3",
                line.name,
                z,
                note="Shot powers are in (Jy/sr)^2 Mpc^3.",
            ),
        ]
        if line.name in CO_RUNGS:
            label, note = rf"T_{roman}\,[\mu\mathrm{{K}}]", "Lines' temperatures are in Rayleigh-Jeans uK."
            described.append(
                Quantity(f"T_{line.name}", label, "uK", line.name, z, note=note, amplitude=amplitude)
            )
        self.quantities += [_told_apart(each, suffix) for each in described]
        moments = self._predictor(z, Moment((line,)), Moment((line,), True), Moment((line, line)))
        per_uK = line_unit_in_jy_sr("uK", line.nu_GHz / (1 + z))

        def evaluate(free: Values) -> Array:
            mean, weighted, shot = moments(free)
            bias = weighted / np.where(mean == 0, np.inf, mean)
            return np.array([mean, weighted, bias, shot, mean / per_uK][: len(described)])

        self._parts.append(evaluate)

    def _add_gas(self, line: Transition, z: float, suffix: str) -> None:
        per_intensity = line.gas_per_intensity(z)
        gas = Quantity(
            "rho_H2",
            r"\rho_\mathrm{H_2}\,[M_\odot/\mathrm{Mpc}^3]",
            "Msun/Mpc^3",
            line.name,
            z,
            headline=True,
            note=f"rho_H2{suffix} is in Msun/Mpc^3, at z = {z:g}, for alpha_CO = {line.alpha_CO:g}.",
        )
        self.quantities.append(_told_apart(gas, suffix))
        intensity = self._predictor(z, Moment((line,)))
        self._parts.append(lambda free: per_intensity * intensity(free))


def _told_apart(quantity: Quantity, suffix: str) -> Quantity:
    """One of several cubes' has that cube in its name, and its redshift in its label."""
    if not suffix:
        return quantity
    symbol, gap, unit = quantity.label.partition(r"\,[")
    return replace(quantity, name=quantity.name + suffix, label=f"{symbol}({quantity.z:.3g}){gap}{unit}")


def _redshifts(cubes: Mapping[str, LineCube]) -> list[tuple[float, str]]:
    """Each different one, with what tells its quantities' names from the others'."""
    first: dict[float, str] = {}
    for name, cube in cubes.items():
        first.setdefault(cube.z, "_" + "".join(letter if letter.isalnum() else "_" for letter in name))
    return [(z, suffix if len(first) > 1 else "") for z, suffix in first.items()]
