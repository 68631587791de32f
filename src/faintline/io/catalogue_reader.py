"""The one reader of catalogues. It finds, converts and checks just the columns and rows asked for."""

import re
import warnings
from typing import Any

import numpy as np

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.errors import InputError, suggest
from faintline.io.catalogue_files import POSITIONS, StoredColumns
from faintline.io.catalogue_units import in_usual_unit, refuse_other_angles
from faintline.io.cells import TRUTH, has_decimal_commas, is_missing, to_numbers, why_not_a_number
from faintline.io.selection import WHOLE, Selection
from faintline.io.table_headers import folded, name_and_unit
from faintline.physics.cosmology import Z_MAX
from faintline.records.catalogues import COLUMN_UNITS, FLAG_COLUMNS

KNOWN = (*COLUMN_UNITS, *FLAG_COLUMNS)
UNUSED = "none"
"""In `columns`, this says that the file's column of one of our names is not that."""

_RANGES = {
    "redshift": (1e-6, Z_MAX),
    "ra": (-360.0, 360.0),
    "dec": (-90.0, 90.0),
    "Mstar": (1e3, 1e14),  # Msun; no galaxy is lighter, and no logarithm of a mass is larger
    "SFR": (0.0, 1e6),
    "mu": (1e-3, 1e6),
    "Dlum": (1e-3, 1e6),
}
_NEVER_SMALL = ("Mstar", "Mhalo", "Mhost", "LIR", "LprimCO10", "LCII_de_Looze", "LCII_Lagache", "LCII_model")
_LIKE_A_REDSHIFT = re.compile(r"(.*_)?(z_?(spec|phot|best|pdf|vi|pipe|cmb|obs)|(spec|photo?)_?z|redshift).*")
_BRIGHTEST_MAGNITUDE = 12
_FAILED_REDSHIFTS = (99.0, 99.9, 99.99, 999.0, 9999.0)


class Catalogue:
    """The rows of a source that are still kept. Columns are asked for by our names, or by the file's."""

    def __init__(self, source: StoredColumns, selection: Selection = WHOLE) -> None:
        if not source.size:
            raise InputError("the catalogue has no rows")
        self.source, self.size = source, source.size
        self._rows: Indices | None = None
        self.names = {key: name_and_unit(heading)[0] for key, heading in source.headings.items()}
        self._chosen = {
            folded(name): None if column == UNUSED else self._named(f"columns.{name}", column)
            for name, column in selection.columns.items()
        }
        self._given_units = {self._needed(name): unit for name, unit in selection.units.items()}
        if selection.rows:
            self.keep(selection.kept(self.size, self.numbers_or_nan, self._text))

    def key(self, name: str) -> str | None:
        """The source's key for a column, if there is one."""
        if folded(name) in self._chosen:
            return self._chosen[folded(name)]
        if name.isdecimal():
            return self.source.numbered.get(int(name))
        found = self._matching(re.escape(folded(name)))
        if len(found) > 1:
            raise InputError(f"two columns are named '{name}'; give one's number in `columns`")
        for pattern in POSITIONS.get(name, ()):
            found = found or self._matching(pattern)
        if not found and name == "redshift":
            return self._lone_z()
        return found[0] if len(found) == 1 else None

    def heading(self, name: str) -> str:
        return self.source.headings[self._needed(name)]

    def keep(self, kept: Flags) -> None:
        """Cut the rows. Those that go are never checked."""
        if not kept.all():
            self._rows = np.flatnonzero(kept) if self._rows is None else self._rows[kept]
            self.size = self._rows.size

    def values(self, key: str) -> Any:
        """A column as it is stored."""
        values = self.source.values(key)
        values = np.array(values, dtype=object) if isinstance(values, list | tuple) else values
        return values if self._rows is None else values[self._rows]

    def numbers_or_nan(self, name: str) -> Any:
        """A column in its file's unit and precision, with NaN wherever it holds no number."""
        values = self._scalars(name)
        if values.dtype.kind in "fiub":
            single = values.dtype.kind == "f" and values.itemsize == 4
            return np.asarray(np.ma.filled(values.astype(np.float32 if single else float), np.nan))
        cells, commas = self._text(name), self.source.decimal_comma
        return to_numbers(cells, has_decimal_commas(cells[:1000]) if commas is None else commas)

    def numbers(self, name: str) -> Any:
        """A column of finite numbers, in its file's unit."""
        values = self.numbers_or_nan(name)
        if (bad := ~np.isfinite(values)).any():
            cell = "" if self._scalars(name).dtype.kind in "fiub" else self._text(name)[bad.argmax()]
            if cell and bad.all():
                raise InputError(
                    f"column '{self.heading(name)}' must hold numbers, not text such as '{cell}'"
                )
            self.refuse(bad, name, f"is wrong: {why_not_a_number(cell)}" if cell else "is empty or NaN")
        return values

    def checked(self, name: str) -> Any:
        """One of SIDES's columns, in its unit, with every value a possible one."""
        if name in FLAG_COLUMNS:
            return self._flags(name)
        key, stored = self._needed(name), self.numbers(name)
        stored = stored.astype(float, copy=False) if name in ("redshift", *POSITIONS) else stored
        heading, (low, high) = self.source.headings[key], _RANGES.get(name, (0.0, 1e30))
        values = in_usual_unit(name, stored, heading, self.source.unit(key), self._given_units.get(key))
        as_logarithms = f'say so with units = {{ {name} = "dex({COLUMN_UNITS[name]})" }}'
        positive = values[values > 0][:100_000]
        typical = np.median(positive) if positive.size else np.nan
        if name == "redshift" and self.names[key] == "z" and typical > _BRIGHTEST_MAGNITUDE:
            raise InputError(
                f"column '{heading}' is typically {typical:.3g}, which looks like a magnitude; "
                'name the redshift, as in columns = { redshift = "z_spec" }'
            )
        if name in _NEVER_SMALL and typical < 20:
            raise InputError(
                f"column '{heading}' is typically {typical:.3g}, which looks like a logarithm or another "
                f"unit than {COLUMN_UNITS[name]}; if it is a logarithm, {as_logarithms}"
            )
        if (bad := (values < low) | (values > high)).any():
            first, unit = stored[bad.argmax()], COLUMN_UNITS[name]
            cause = f"is {first:g}, outside the accepted range, {low:g} to {high:g} {unit}".strip()
            if name == "SFR" and -20 < first < 0:
                cause += f". If these are logarithms, {as_logarithms}"
            self.refuse(bad, name, cause)
        return values

    def positions(self, masses: Array | None = None) -> tuple[Array, Array]:
        """ra and dec in degrees. The objects' stellar `masses` help to tell if they are in another unit."""
        ra, dec, key = self.checked("ra"), self.checked("dec"), self._needed("ra")
        frame = f"{self.source.meta.get('RADESYS')} {self.source.meta.get('EQUINOX')} {self.names[key]}"
        if re.search("FK4|1950", frame) and not re.search("2000|icrs", self.names[key]):
            raise InputError("the positions are for B1950; give them in ICRS or J2000")
        if not (self.source.unit(key) or key in self._given_units or "deg" in self.names[key]):
            refuse_other_angles(ra, dec, masses)
        return ra, dec

    def lacks_redshift(self) -> Flags:
        """The rows of stars and failed fits: those whose redshift is blank, 0 or less, or a code like 99."""
        z = self.numbers_or_nan("redshift")
        if (blank := ~np.isfinite(z)).any() and self._scalars("redshift").dtype.kind not in "fiub":
            cells = self._text("redshift")
            slips = np.zeros(z.size, bool)
            slips[blank] = [
                not (is_missing(cells[row]) or "inf" in cells[row].lower()) for row in np.flatnonzero(blank)
            ]
            if slips.any():
                self.refuse(slips, "redshift", f"is wrong: {why_not_a_number(cells[slips.argmax()])}")
        lacking = blank | (z <= 0) | np.isin(z.astype(np.float32), np.array(_FAILED_REDSHIFTS, np.float32))
        # COSMOS's code for X-ray sources is a possible redshift, but then others would lie near it.
        coded = z.astype(np.float32) == np.float32(9.99)
        return lacking | coded if 2 * coded.sum() > np.sum((z > 9.5) & (z < 10.5)) else lacking

    def keep_those_with_redshifts(self) -> None:
        if (lacking := self.lacks_redshift()).all():
            raise InputError(f"no row has a redshift in column '{self.heading('redshift')}'")
        if lacking.any():
            count = f"{lacking.sum():,} of {self.size:,} rows"
            warnings.warn(f"{count} have no redshift, and are left out", stacklevel=2)
        self.keep(~lacking)

    def refuse(self, bad: Flags, name: str, cause: str) -> None:
        """If any row is `bad`, name the first, and the key that would cut them."""
        if not bad.any():
            return
        row, count = int(bad.argmax() if self._rows is None else self._rows[bad.argmax()]), int(bad.sum())
        place = f"line {self.source.lines[row]}" if self.source.lines else f"row {row + 1}"
        others = f" (and in {count - 1:,} more rows)" if count > 1 else ""
        raise InputError(
            f"{place}: {self.heading(name)} {cause}{others}. "
            f"To leave such rows out, give the file's values to keep, as rows = {{ {name} = [low, high] }}"
        )

    def _matching(self, pattern: str) -> list[str]:
        taken, headings = set(self._chosen.values()), self.source.headings
        found = [
            key
            for key, name in self.names.items()
            if re.fullmatch(pattern, name) or re.fullmatch(pattern, folded(headings[key]))
        ]
        return [key for key in found if key not in taken] or found

    def _named(self, what: str, column: str | int) -> str:
        """The key of the column that a user names. Its letter case counts only if it has to."""
        headings = self.source.headings
        exact = [key for key in headings if headings[key] == column]
        found = exact or [key for key in headings if folded(str(column)) == self.names[key]]
        if not found and str(column).isdecimal() and int(column) in self.source.numbered:
            return self.source.numbered[int(column)]
        if len(found) > 1:
            raise InputError(f"{what}: two columns are named '{column}'; give one's number")
        if not found:
            hint = suggest(str(column), headings.values())
            raise InputError(f"{what}: there is no column '{column}'; {hint}")
        return found[0]

    def _needed(self, name: str) -> str:
        if (key := self.key(name)) is not None:
            return key
        hint = suggest(name, self.source.headings.values())
        if name not in KNOWN:
            raise InputError(f"there is no column '{name}'; {hint}")
        if name == "redshift" and (likely := self._matching(_LIKE_A_REDSHIFT.pattern)):
            hint = suggest("", (self.source.headings[key] for key in likely))
        raise InputError(
            f"the column '{name}' is missing; name it as columns = {{ {name} = \"...\" }}; {hint}"
        )

    def _lone_z(self) -> str | None:
        """The column z, unless it is a magnitude among other bands."""
        if not (found := self._matching("z")):
            return None
        if len(found) == 1 and not self._is_a_band(found[0]):
            return found[0]
        likely = [self.source.headings[key] for key in self._matching(_LIKE_A_REDSHIFT.pattern)]
        raise InputError(
            f"the column z may be a magnitude; name the redshift, as in columns = "
            f'{{ redshift = "{(likely or ["z"])[0]}" }}, or as "{UNUSED}" if there is none'
        )

    def _is_a_band(self, key: str) -> bool:
        """Whether the column z is in magnitudes, or of a size with columns such as g, r and i."""
        bands = [name for name in "irguy" if len(self._matching(name)) == 1]
        if len(bands) < 2:
            return self.source.unit(key).lower() == "mag"
        own, other = (np.nan_to_num(self.numbers_or_nan(name)) for name in ("z", bands[0]))
        return bool(np.mean((own > other / 4) & (own < 4 * other)) > 0.5)

    def _scalars(self, name: str) -> Any:
        values = np.ma.asarray(self.values(self._needed(name)))
        if values.size != len(values):
            raise InputError(f"column '{self.heading(name)}' must hold one value a row")
        return values.ravel()

    def _text(self, name: str) -> list[str]:
        cells = self._scalars(name).tolist()
        cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
        return ["" if cell is None else str(cell).strip() for cell in cells]

    def _flags(self, name: str) -> Flags:
        if self._scalars(name).dtype.kind in "fiub":
            flags = self.numbers(name)
        else:
            spellings, index = np.unique(self._text(name), return_inverse=True)
            flags = np.array([TRUTH.get(word.lower(), -1) for word in spellings])[index]
        if (bad := (flags != 0) & (flags != 1)).any():
            self.refuse(
                bad, name, f"must be true or false, or 1 or 0, not '{self._text(name)[bad.argmax()]}'"
            )
        return flags.astype(bool)
