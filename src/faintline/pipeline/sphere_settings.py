"""Which spectra of HEALPix maps are measured, how finely, and which of them a fit can model."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement, product
from typing import Protocol

from faintline.core.errors import InputError, located, suggest
from faintline.records import healpix
from faintline.records.healpix import SkyMap
from faintline.records.measurements import Bandpowers
from faintline.spectra.sphere import Pair
from faintline.spectra.sphere_bins import MultipoleBins

MAX_SIMULATIONS = 100_000


class Described(Protocol):
    """What is known of a map before it is read."""

    @property
    def kind(self) -> str: ...

    @property
    def reference(self) -> str | None: ...


@dataclass(frozen=True)
class CleanedMap:
    """A map less the combination of other maps that leaves the least variance.

    target: the map to clean.
    remove: the bands or templates to take out of it.
    """

    target: str
    remove: Sequence[str]

    def __post_init__(self) -> None:
        if isinstance(self.remove, str) or not self.remove:
            raise InputError("remove is a list of one or more maps")


@dataclass(frozen=True, eq=False)
class SphereSettings:
    """The `[spectra]` table of a measurement of maps.

    ell_edges: the edges of the bins. By default there are about 16 equal bins, to 2 nside or to where a beam
        falls to 0.05. Going beyond 2 nside of the coarsest map gives a warning.
    ell_max: where transforms and windows end. By default it is twice the last edge, but at least 2048, and
        below 3 nside.
    nside: the resolution of the maps' mask, by default the coarsest map's. It bounds the multipoles, and a
        lower one is quicker.
    pairs: the spectra to fit, as in `["p545 x qso"]`. By default they are each map with each catalogue or
        lensing map, or without those, the maps' cross-spectra.
    near_tracers: cuts the maps to within 3 degrees of the catalogues' sky, so that the errors follow the dust
        there.
    simulations: a number of Gaussian skies that give the covariance, or measurements of your own. By default
        the covariance is analytic.
    """

    ell_edges: Sequence[int] | None = None
    ell_max: int | None = None
    nside: int | None = None
    pairs: Sequence[str] | None = None
    near_tracers: bool = True
    simulations: int | Mapping[str, Bandpowers] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.pairs, str) or (self.pairs is not None and not self.pairs):
            raise InputError('pairs is a list of one or more, such as ["a x b"]')
        if isinstance(self.simulations, int) and not 1 <= self.simulations <= MAX_SIMULATIONS:
            raise InputError(f"simulations must number 1 to {MAX_SIMULATIONS:,}, not {self.simulations}")

    @property
    def n_simulations(self) -> int | None:
        return len(self.simulations) if isinstance(self.simulations, Mapping) else self.simulations

    def resolution(
        self, maps: Mapping[str, SkyMap], completeness: Mapping[str, SkyMap]
    ) -> tuple[int, MultipoleBins]:
        """The nside of the maps' mask, and the bins that it allows."""
        skies = maps or completeness
        coarsest = min(skies, key=lambda name: skies[name].nside)
        nside = skies[coarsest].nside if self.nside is None else self.nside
        with located("spectra"):
            healpix.check_nside(nside)
            if maps and nside > skies[coarsest].nside:
                raise InputError(
                    f"nside is {nside}, but the map '{coarsest}' has only {skies[coarsest].nside}"
                )
        mixed = self.nside is None and len({sky.nside for sky in skies.values()}) > 1
        with located(f"spectra, at the resolution of '{coarsest}'" if mixed else "spectra"):
            return nside, MultipoleBins.around(self.ell_edges, nside, self.ell_max)


@dataclass(frozen=True, eq=False)
class Pairing:
    """The fields of a measurement, with the pairs of them that the user has `listed`, if any."""

    maps: Mapping[str, Described]
    catalogues: Collection[str]
    listed: Sequence[str] | None

    def check(self, masks: Collection[object], cleaned: Mapping[str, CleanedMap]) -> None:
        check_names(self.maps, self.catalogues, cleaned)
        if not self.maps and (masks or not self.catalogues):
            raise InputError(
                "there are no [maps.NAME]; masks are theirs, and a catalogue has its completeness"
            )
        bands = self._of_kind("intensity")
        for name, each in self.maps.items():
            if each.reference is not None and each.reference not in bands:
                hint = suggest(each.reference, bands)
                raise InputError(f"maps.{name}.reference: it is no intensity map; {hint}")
        self.pairs()

    def pairs(self) -> list[Pair]:
        """The spectra to fit. By default they are those that no map's noise or foreground biases."""
        if self.listed:
            with located("spectra.pairs"):
                return list(dict.fromkeys(map(self._pair, self.listed)))
        maps, lensing = self._of_kind("intensity", "compton_y", "cmb_lensing"), self._of_kind("cmb_lensing")
        scaled = [name for name, each in self.maps.items() if each.reference]
        crossed = [
            *product(maps + scaled, self.catalogues),
            *product(self._of_kind("intensity", "compton_y"), lensing),
        ]
        everything = combinations_with_replacement([*self.maps, *self.catalogues], 2)
        return crossed or list(combinations(maps, 2)) or list(everything)

    def unmodelled(self) -> list[str]:
        """The pairs of maps that can share noise or foregrounds."""
        emission = self._of_kind("intensity", "compton_y")
        modelled = emission + self._of_kind("cmb_lensing")
        return [
            f"{a} x {b}"
            for a, b in self.pairs()
            if (a in emission and b in emission) or (a == b and a in modelled)
        ]

    def why_no_fit(self) -> str | None:
        """Spectra that hold more than the model has are fitted only if the user lists them."""
        if not self.listed and (biased := self.unmodelled()):
            return f'{biased[0]} can hold noise and foregrounds; to fit it, set pairs = ["{biased[0]}"]'
        for pair, name in product(self.pairs(), self._of_kind("template")):
            if name in pair and not (self.maps[name].reference and set(pair) & set(self.catalogues)):
                return f"the model of the template '{name}' needs its reference, and a catalogue to cross"
        return None

    def _of_kind(self, *kinds: str) -> list[str]:
        return [name for name, each in self.maps.items() if each.kind in kinds]

    def _pair(self, text: str) -> Pair:
        names, known = [name.strip() for name in text.split(" x ")], [*self.maps, *self.catalogues]
        if len(names) != 2:
            raise InputError(f'write a pair of fields as "a x b", not "{text}"')
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"there is no map or catalogue '{unknown[0]}'; {suggest(unknown[0], known)}")
        first, second = sorted(names, key=known.index)
        return first, second


def check_names(
    maps: Collection[str], catalogues: Collection[str], cleaned: Mapping[str, CleanedMap]
) -> None:
    """Fields name files and FITS extensions, neither of which can be trusted with letter case."""
    for name in (names := [*maps, *catalogues, *cleaned]):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
            raise InputError(f"'{name}' cannot name a field; use up to 40 letters, digits, _ and -")
        if [other.lower() for other in names].count(name.lower()) > 1:
            raise InputError(f"two fields are named '{name}'")
    for name, each in cleaned.items():
        if unknown := [used for used in (each.target, *each.remove) if used not in maps]:
            raise InputError(f"cleaned.{name}: there is no map '{unknown[0]}'; {suggest(unknown[0], maps)}")
        if each.target in each.remove or not catalogues:
            raise InputError(f"cleaned.{name}: it needs maps other than its target, and a catalogue to cross")
