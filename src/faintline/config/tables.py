"""The keys that name a table's columns and units and cut its rows, wherever a config names a table."""

from typing import Any

import numpy as np
from pydantic import field_serializer, field_validator

from faintline.config.schema import Section
from faintline.core.errors import InputError
from faintline.io.selection import Selection


class TableKeys(Section):
    """A base for any section that reads a table. `Selection` says what the keys mean.

    columns: the file's column for each of ours, by its heading or its number from 1; see
        docs/data.md#published-tables.
    units: the units of some columns, as in `{ nu_GHz = "um" }`. A SACC file takes none of these three keys.
    rows: the value, or the closed range, that some columns have in the rows to keep.
    """

    columns: dict[str, Any] | None = None
    units: dict[str, str] | None = None
    rows: dict[str, Any] | None = None

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: dict[str, Any] | None) -> dict[str, Any] | None:
        for name, column in (columns or {}).items():
            if type(column) not in (str, int):
                raise InputError(f"{name} should be a column's header or its number, not {column!r}")
        return columns

    @field_validator("rows")
    @classmethod
    def _check_rows(cls, rows: dict[str, Any] | None) -> dict[str, Any] | None:
        for name, wanted in (rows or {}).items():
            is_range = isinstance(wanted, list) and all(type(limit) in (int, float) for limit in wanted)
            if not (is_range or isinstance(wanted, str | int | float)):
                raise InputError(f"{name} should be a value, or a range as [low, high], not {wanted!r}")
        return rows

    @field_serializer("rows")
    def _with_finite_limits(self, rows: dict[str, Any] | None) -> dict[str, Any] | None:
        """Stored files hold no infinities, so an open range ends at the largest number."""
        return rows and {
            name: np.nan_to_num(wanted).tolist() if isinstance(wanted, list) else wanted
            for name, wanted in rows.items()
        }

    def refuse_table_keys(self, key: str) -> None:
        """For a section whose `key` names something else than a table."""
        if self.columns or self.units or self.rows:
            raise InputError(f"columns, units and rows are for a text table, and {key} names none")

    @property
    def selection(self) -> Selection:
        return Selection(self.columns or {}, self.units or {}, self.rows or {})
