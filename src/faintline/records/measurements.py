"""Records of measured data: labelled rows, their values and their covariance."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Flags, Names
from faintline.core.display import described
from faintline.core.errors import InputError, suggest
from faintline.physics.beams import ln_beam
from faintline.records.tracers import Tracer
from faintline.records.windows import MAX_MULTIPOLE as MAX_MULTIPOLE
from faintline.records.windows import Windows as Windows

MAX_ROWS = 20_000


class DuplicateRows(InputError):
    """Two rows, counted from 0, that measure the same thing."""

    def __init__(self, first: int, second: int, label: str) -> None:
        super().__init__(first, second, label)

    def __str__(self) -> str:
        first, second, label = self.args
        return f"duplicate row: data rows {first + 1} and {second + 1} are both {label}"


def in_ell_range(ell: Array, ell_min: float, ell_max: float) -> Flags:
    """Which bands lie in a closed range. The mean of a window is rounded in its last digit."""
    return (ell >= ell_min * (1 - 1e-9)) & (ell <= ell_max * (1 + 1e-9))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Measurement:
    """Rows of data. `covariance` is a matrix, or one variance a row if the errors are independent.

    Synthetic data are marked as such in everything made from them.
    """

    value: Array
    covariance: Array
    synthetic: bool = False

    per_row: ClassVar[Mapping[str, type]] = {}

    def __post_init__(self) -> None:
        for name, kind in {"value": float, "covariance": float, **self.per_row}.items():
            try:
                object.__setattr__(self, name, np.asarray(getattr(self, name), dtype=kind))
            except (TypeError, ValueError):
                raise InputError(f"{name} must be an array of {kind.__name__} values") from None
        size = self.value.size
        if self.value.ndim != 1 or not 1 <= size <= MAX_ROWS:
            raise InputError(
                f"a data set has 1 to {MAX_ROWS:,} rows of one value each, not {self.value.shape}"
            )
        for name in self.per_row:
            if (column := getattr(self, name)).shape != (size,):
                raise InputError(
                    f"{name} has {column.size} entries for {size} values; give a list of one a row"
                )
            if column.dtype.kind == "f" and not np.isfinite(column).all():
                raise InputError(f"{name} is not finite in row {np.isfinite(column).argmin() + 1}")
        if self.covariance.shape not in ((size,), (size, size)):
            shape = " x ".join(map(str, self.covariance.shape))
            raise InputError(f"the covariance is {shape}, but the data have {size} rows")
        if not np.isfinite(self.value).all():
            raise InputError(f"the value of {self.labels[np.isfinite(self.value).argmin()]} is not finite")
        seen: dict[str, int] = {}
        for row, label in enumerate(self.labels):
            if seen.setdefault(label, row) != row:
                raise DuplicateRows(seen[label], row, label)

    def __repr__(self) -> str:
        return described(self, rows=self.value.size, synthetic=self.synthetic)

    @property
    def labels(self) -> list[str]:
        """What each row measures, in words. No two are alike."""
        raise NotImplementedError

    @property
    def variance(self) -> Array:
        """The diagonal of the covariance."""
        return self.covariance if self.covariance.ndim == 1 else np.diag(self.covariance)

    @property
    def matrix(self) -> Array:
        """The covariance as a matrix, even if the errors are independent."""
        return np.diag(self.covariance) if self.covariance.ndim == 1 else self.covariance

    @cached_property
    def cholesky(self) -> Array:
        """The lower Cholesky factor of the covariance, or the errors if they are independent."""
        if not (usable := np.isfinite(self.variance) & (self.variance > 0)).all():
            row = int(usable.argmin())
            raise InputError(
                f"the covariance is not positive definite: "
                f"{self.labels[row]} has variance {self.variance[row]:g}"
            )
        errors = np.sqrt(self.variance)
        if np.count_nonzero(self.covariance) == errors.size:
            return errors
        # Rows can differ by many orders of magnitude, so the checks are on the correlation matrix.
        correlation = self.covariance / errors / errors[:, None]
        asymmetry = np.abs(correlation - correlation.T)
        if not asymmetry.max() < 1e-4:
            i, j = np.unravel_index(asymmetry.argmax(), asymmetry.shape)
            raise InputError(
                f"the covariance is not symmetric: row {i + 1}, column {j + 1} is {self.covariance[i, j]:g}, "
                f"but row {j + 1}, column {i + 1} is {self.covariance[j, i]:g}"
            )
        try:
            factor = np.linalg.cholesky(correlation)
        except np.linalg.LinAlgError:
            factor = np.zeros_like(correlation)
        if np.diag(factor).min() < 1e-7:
            raise InputError(
                "the covariance is not positive definite: its correlation matrix has the eigenvalue "
                f"{np.linalg.eigvalsh(correlation)[0]:.3g}"
            )
        return errors[:, None] * factor

    def select(self, rows: ArrayLike) -> Self:
        """The `rows` that an index array or a mask picks, with their covariance."""
        kept = np.arange(self.value.size)[np.asarray(rows)]
        if not kept.size:
            raise InputError("the selection leaves no rows")
        names = {"value", "windows", *self.per_row} & {entry.name for entry in fields(self)}
        changes = {name: getattr(self, name)[kept] for name in names if getattr(self, name) is not None}
        return replace(self, covariance=self.covariance[np.ix_(*[kept] * self.covariance.ndim)], **changes)


def spelling(name: str, known: Collection[str]) -> str:
    """The one `known` name that differs from `name` only in case, or else `name`."""
    alike = [other for other in known if other.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else name


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FieldMeasurement(Measurement):
    """Rows that belong to named fields.

    `unit` is that of the intensity fields, or maps each one's name to its own.
    """

    unit: str | Mapping[str, str] = "Jy/sr"

    def __repr__(self) -> str:
        names = np.unique(self.row_fields).tolist()
        return described(self, rows=self.value.size, fields=names, unit=self.unit, synthetic=self.synthetic)

    @property
    def row_fields(self) -> Names:
        """The names of each row's fields, shaped (row, one or two)."""
        raise NotImplementedError

    def spelt_as(self, known: Collection[str]) -> Self:
        """The same data, with each field name that differs from a `known` one only in case changed to it."""
        spelt = {name: spelling(name, known) for name in np.unique(self.row_fields).tolist()}
        changes: dict[str, Any] = {
            column: [spelt[name] for name in getattr(self, column)]
            for column, kind in self.per_row.items()
            if kind is str
        }
        if not isinstance(self.unit, str):
            changes["unit"] = {spelling(name, known): unit for name, unit in self.unit.items()}
        if isinstance(self, Bandpowers):
            changes["tracers"] = {spelling(name, known): tracer for name, tracer in self.tracers.items()}
        return self if all(old == new for old, new in spelt.items()) else replace(self, **changes)

    def of_fields(self, names: Sequence[str]) -> Self:
        """The rows that involve the fields `names` and no others."""
        return self.select(np.isin(self.row_fields, names).all(axis=1))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Bandpowers(FieldMeasurement):
    """Angular power spectra C_ell: each row has the names `field1` and `field2`, and a `value`.

    `windows` define the bands, and `ell`, by default their means, names them. `covariance` is a matrix, or
    one variance a row. `unit` is that of the intensity maps, or of each by name, so an auto-spectrum in
    "Jy/sr" is in Jy^2/sr. `tracers` holds any bandpasses and n(z) that came with the data, and `metadata` how
    they were measured. `is_d_ell` is set by `as_d_ell`, and `synthetic` marks data that a model gave.
    """

    field1: Any
    field2: Any
    windows: Windows
    ell: Array = field(default=None)  # type: ignore[arg-type]
    metadata: Mapping[str, str] = field(default_factory=dict)  # how they were measured
    tracers: Mapping[str, Tracer] = field(default_factory=dict, compare=False)
    is_d_ell: bool = field(default=False, compare=False)  # the windows then hold ell (ell + 1) / 2 pi

    per_row: ClassVar[Mapping[str, type]] = {"field1": str, "field2": str, "ell": float}

    def __post_init__(self) -> None:
        if not isinstance(self.windows, Windows):
            raise InputError("windows must be Windows(ell, weights), Windows.at or Windows.top_hats")
        if self.windows.weights.shape[0] != np.size(self.value):
            raise InputError(
                f"there are {self.windows.weights.shape[0]} windows for {np.size(self.value)} values"
            )
        if not (abs(self.windows.weights).sum(axis=1) > 0).all():
            raise InputError("a bandpower window is zero at every multipole")
        if self.ell is None:
            object.__setattr__(self, "ell", self.windows.centres)
        super().__post_init__()

    @property
    def row_fields(self) -> Names:
        return np.column_stack([self.field1, self.field2])

    @property
    def labels(self) -> list[str]:
        pairs = zip(self.field1, self.field2, self.ell, strict=True)
        return [f"{min(a, b)} x {max(a, b)} at ell = {ell:.9g}" for a, b, ell in pairs]

    def as_d_ell(self) -> Self:
        """The same numbers, taken to measure ell (ell + 1) C_ell / 2 pi in place of C_ell."""
        if self.is_d_ell:
            return self
        ell = self.windows.ell
        return replace(self, windows=self.windows.times(ell * (ell + 1) / (2 * np.pi)), is_d_ell=True)

    def within(
        self, ell_min: float, ell_max: float, pairs: Mapping[tuple[str, str], Sequence[float]] | None = None
    ) -> Self:
        """The bands whose `ell` lies from `ell_min` to `ell_max`, both included. Their windows stay whole.

        `pairs` gives some pairs of fields a range of their own, in place of that one.
        """
        kept = in_ell_range(self.ell, ell_min, ell_max)
        self.require_pairs(pairs or {})
        for pair, (low, high) in (pairs or {}).items():
            rows = (np.sort(self.row_fields, axis=1) == sorted(pair)).all(axis=1)
            kept[rows] = in_ell_range(self.ell[rows], low, high)
            if not kept[rows].any():
                raise InputError(f"{' x '.join(pair)} has no band from {low:g} to {high:g}")
        return self.select(kept)

    def require_pairs(self, pairs: Iterable[Sequence[str]]) -> None:
        """Refuse `pairs` of fields that it does not measure, or that repeat."""
        measured = {" x ".join(sorted(pair)) for pair in self.row_fields.tolist()}
        named = [" x ".join(sorted(pair)) for pair in pairs]
        for pair in named:
            if pair not in measured:
                raise InputError(f"the data have no spectrum {pair}; {suggest(pair, measured)}")
            if named.count(pair) > 1:
                raise InputError(f"{pair} is given twice")

    def with_beams(self, fwhm_arcmin: Mapping[str, float]) -> Self:
        """The same numbers, taken to hold still the Gaussian beams that `fwhm_arcmin` gives some fields."""
        names, weights = self.row_fields, self.windows.weights.copy()
        for name, fwhm in fwhm_arcmin.items():
            if name not in names:
                raise InputError(
                    f"the data have no field '{name}'; {suggest(name, np.unique(names).tolist())}"
                )
            if not 0 <= fwhm <= 600:
                raise InputError(f"{name}: a beam's FWHM is from 0 to 600 arcmin, not {fwhm:g}")
            count = (names == name).sum(axis=1).repeat(np.diff(weights.indptr))
            weights.data *= np.exp(count * ln_beam(fwhm, self.windows.ell)[weights.indices])
        if (faded := abs(weights).sum(axis=1) < 1e-12 * abs(self.windows.weights).sum(axis=1)).any():
            raise InputError(
                f"these beams leave nothing of {self.labels[faded.argmax()]}; are they in arcmin?"
            )
        return replace(self, windows=replace(self.windows, weights=weights))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MeanLevels(FieldMeasurement):
    """The sky-averaged `value` of each `field`, in `unit`, which is one for all or one for each by name.

    `covariance` is a matrix, or one variance a row. `synthetic` marks data that a model gave.
    """

    field: Any

    per_row: ClassVar[Mapping[str, type]] = {"field": str}

    @property
    def row_fields(self) -> Names:
        return self.field[:, None]

    @property
    def labels(self) -> list[str]:
        return [f"the mean of {name}" for name in self.field]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Tomography(FieldMeasurement):
    """Each row's `value` is bias times dI/dz of a `field`, averaged from `z_min` to `z_max`.

    `unit`, `covariance` and `synthetic` are as in `MeanLevels`.
    """

    field: Any
    z_min: Array
    z_max: Array

    per_row: ClassVar[Mapping[str, type]] = {"field": str, "z_min": float, "z_max": float}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (ordered := (self.z_min >= 0) & (self.z_min < self.z_max)).all():
            raise InputError(f"{self.labels[ordered.argmin()]}: a bin needs 0 <= z_min < z_max")

    @property
    def row_fields(self) -> Names:
        return self.field[:, None]

    @property
    def labels(self) -> list[str]:
        bins = zip(self.field, self.z_min, self.z_max, strict=True)
        return [f"{name} at {low:.9g} < z < {high:.9g}" for name, low, high in bins]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AsymmetricMeasurement(Measurement):
    """Rows whose errors can differ between the two sides."""

    asymmetry: Array = field(default=None)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        if self.asymmetry is None:
            object.__setattr__(self, "asymmetry", np.zeros(np.size(self.value)))
        super().__post_init__()
        if self.asymmetry.any() and (self.covariance.ndim == 2 or np.abs(self.asymmetry).max() >= 1):
            raise InputError("asymmetric errors must be positive, and cannot have a covariance")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class StarFormation(AsymmetricMeasurement):
    """Each `value` is log10 of the star-formation rate density at `z`, in Msun/yr/Mpc^3.

    `covariance` is a matrix, or one variance a row, in dex^2. With an `asymmetry`, (upper error - lower
    error) over their sum, the variance is their mean, squared. `synthetic` marks data that a model gave.
    """

    z: Array

    per_row: ClassVar[Mapping[str, type]] = {"z": float, "asymmetry": float}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.z.min() < 0:
            raise InputError(f"a redshift cannot be {self.z.min():g}")

    @property
    def labels(self) -> list[str]:
        # Several surveys can measure one redshift, so only an identical measurement is a duplicate.
        rows = zip(self.z, self.value, self.variance, strict=True)
        return [f"{value:.9g} +- {abs(variance) ** 0.5:.4g} at z = {z:.9g}" for z, value, variance in rows]
