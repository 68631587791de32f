"""Measured 3D power spectra: multipoles in k, or cells in (k_perp, k_par)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from scipy.linalg import block_diag

from faintline.core.arrays import Array, Names
from faintline.core.errors import InputError, suggest
from faintline.physics.cosmology import Cosmology
from faintline.records.measurements import FieldMeasurement
from faintline.records.modes import Modes, PowerWindows, require_multipoles

PowerQuantity = Literal["P", "kP", "Delta2"]
LENGTHS_IN = {"P": 3, "kP": 2, "Delta2": 0}
"""The power of Mpc in each quantity's unit."""
NOISE_COVARIANCES = "noise_covariances"
"""The key of `metadata` that holds, for each box, the covariance that noise alone gives its monopole."""


def bin_columns(*axes: str) -> list[str]:
    """The names of these axes' centres and edges."""
    return [f"{axis}{end}" for axis in axes for end in ("", "_min", "_max")]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PowerSpectra(FieldMeasurement):
    """3D spectra: each row has the names `field1` and `field2`, and a `value`.

    `quantity` is "P", "kP", or "Delta2" for k^3 P / 2 pi^2. `unit` is that of the cubes, or of each by name,
    so an auto-spectrum P in "uK" is in uK^2 Mpc^3. With `h`, lengths are in Mpc/h and wavenumbers in h/Mpc.
    `covariance` is a matrix, or one variance a row. `synthetic` marks data that a model gave.

    Spectra that faintline measured have `windows`, and the `fiducial` cosmology whose distances placed them.
    `sigma_z` has the rms redshift error of any galaxy fields, which the windows do not hold.
    `notes` and `failed_checks` are sentences, and every fit of the data warns of each failed check.
    `metadata` says how they were measured, for a fit with a residual prior.
    """

    field1: Any
    field2: Any
    h: float | None = None
    quantity: PowerQuantity = "P"
    windows: PowerWindows | None = None
    fiducial: Cosmology | None = None
    sigma_z: Mapping[str, float] | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)
    failed_checks: tuple[str, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict, compare=False)

    axes: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        if self.h is not None and not 0.3 <= self.h <= 1.2:
            raise InputError(f"h is H0 over 100 km/s/Mpc, from 0.3 to 1.2, and cannot be {self.h:g}")
        if self.quantity not in LENGTHS_IN:
            raise InputError(f"unknown quantity '{self.quantity}'; {suggest(self.quantity, LENGTHS_IN)}")
        for axis in self.axes:
            self._complete(axis)
        super().__post_init__()
        for name in ("notes", "failed_checks"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        if self.windows and self.windows.z.size != self.value.size:
            raise InputError(f"there are {self.windows.z.size} windows for {self.value.size} rows")
        if self.windows and (self.h or self.quantity != "P"):
            raise InputError("spectra with windows are P in Mpc^3, so they take no h or other quantity")
        if not self.windows:
            self.modes  # noqa: B018 (it checks the wavenumbers)
        for axis in self.axes:
            centre, low, high = (getattr(self, name) for name in bin_columns(axis))
            if (outside := (centre < low) | (centre > high)).any():
                raise InputError(f"{self.labels[outside.argmax()]}: {axis} lies outside its own bin")

    def _complete(self, axis: str) -> None:
        """A bin has a centre, two edges, or all three."""
        names = bin_columns(axis)
        centre, low, high = (getattr(self, name) for name in names)
        if (low is None) != (high is None) or (centre is None and low is None):
            raise InputError(f"give {axis}, or both {axis}_min and {axis}_max")
        if low is None:
            low = high = centre
        elif centre is None:
            try:
                centre = np.add(low, high) / 2
            except (TypeError, ValueError):
                raise InputError(f"{axis}_min and {axis}_max must be numbers, one of each a row") from None
        for name, column in zip(names, (centre, low, high), strict=True):
            object.__setattr__(self, name, column)

    def _edges(self) -> list[Array]:
        """Those of each axis, in 1/Mpc."""
        return [getattr(self, name) * (self.h or 1.0) for axis in self.axes for name in bin_columns(axis)[1:]]

    @property
    def row_fields(self) -> Names:
        return np.column_stack([self.field1, self.field2])

    @property
    def modes(self) -> Modes:
        """The modes that each row averages, in 1/Mpc."""
        raise NotImplementedError

    @property
    def per_power(self) -> Array:
        """Each row's quantity for a P of 1 Mpc^3. A band's k is that of its centre."""
        k = np.linalg.norm([getattr(self, axis) for axis in self.axes], axis=0)
        shape = k ** (3 - LENGTHS_IN[self.quantity]) / (2 * np.pi**2 if self.quantity == "Delta2" else 1)
        return shape * (self.h or 1.0) ** 3


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Multipoles(PowerSpectra):
    """`PowerSpectra` at `k`, or averaged from `k_min` to `k_max`. `multipole` is 0, 2 or 4, or one a row."""

    k: Array = field(default=None)  # type: ignore[arg-type]
    k_min: Array = field(default=None)  # type: ignore[arg-type]
    k_max: Array = field(default=None)  # type: ignore[arg-type]
    multipole: Any = 0

    axes = ("k",)
    per_row: ClassVar[Mapping[str, type]] = {"field1": str, "field2": str} | dict.fromkeys(
        [*bin_columns(*axes), "multipole"], float
    )

    def __post_init__(self) -> None:
        if not np.ndim(self.multipole):
            object.__setattr__(self, "multipole", np.full(np.size(self.value), self.multipole))
        super().__post_init__()
        require_multipoles(self.multipole)

    @cached_property
    def modes(self) -> Modes:
        if self.windows:
            return self.windows.modes(self.multipole == 0)
        low, high = self._edges()
        return Modes.multipoles(low, high, self.multipole)

    @property
    def labels(self) -> list[str]:
        rows = zip(self.field1, self.field2, self.multipole, self.k, strict=True)
        return [f"P_{ell:g} of {min(a, b)} x {max(a, b)} at k = {k:.9g}" for a, b, ell, k in rows]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PowerCells(PowerSpectra):
    """`PowerSpectra` at `k_perp` across the line of sight and `k_par` along it.

    A cell can run from `k_perp_min` to `k_perp_max`, and from `k_par_min` to `k_par_max`.
    """

    k_perp: Array = field(default=None)  # type: ignore[arg-type]
    k_perp_min: Array = field(default=None)  # type: ignore[arg-type]
    k_perp_max: Array = field(default=None)  # type: ignore[arg-type]
    k_par: Array = field(default=None)  # type: ignore[arg-type]
    k_par_min: Array = field(default=None)  # type: ignore[arg-type]
    k_par_max: Array = field(default=None)  # type: ignore[arg-type]

    axes = ("k_perp", "k_par")
    per_row: ClassVar[Mapping[str, type]] = {"field1": str, "field2": str} | dict.fromkeys(
        bin_columns(*axes), float
    )

    @cached_property
    def modes(self) -> Modes:
        if self.windows:
            return self.windows.modes(np.zeros(self.value.size, bool))
        return Modes.cells(*self._edges())

    @property
    def labels(self) -> list[str]:
        rows = zip(self.field1, self.field2, self.k_perp, self.k_par, strict=True)
        return [f"{min(a, b)} x {max(a, b)} at k_perp = {x:.9g}, k_par = {y:.9g}" for a, b, x, y in rows]


def joined(parts: Sequence[PowerSpectra]) -> PowerSpectra:
    """The rows of independent `parts` that were measured alike, such as those of a split band's boxes."""
    kinds = [
        (type(each), each.unit, each.h, each.quantity, each.fiducial, not each.windows) for each in parts
    ]
    if not kinds or any(kind != kinds[0] for kind in kinds):
        raise InputError("only spectra of one kind, unit and fiducial cosmology can be joined")
    changes: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in ("value", *parts[0].per_row)
    }
    for name in ("notes", "failed_checks"):
        changes[name] = tuple(dict.fromkeys(text for part in parts for text in getattr(part, name)))
    errors = {item for part in parts for item in (part.sigma_z or {}).items()}
    if len(dict(errors)) < len(errors):
        raise InputError("galaxies with different errors in redshift need different names to be joined")
    windows = [part.windows for part in parts if part.windows]
    return replace(
        parts[0],
        covariance=block_diag(*(part.matrix for part in parts)),
        windows=PowerWindows.joined(windows) if windows else None,
        sigma_z=dict(sorted(errors)) or None,
        synthetic=any(part.synthetic for part in parts),
        **changes,
    )
