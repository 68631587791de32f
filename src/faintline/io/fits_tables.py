"""The tables of a user's FITS file, of which only the cards and columns that are used need be sound."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.io import fits

from faintline.core.errors import InputError
from faintline.io.fits_files import Cards, extensions

_OF_A_COLUMN = re.compile(r"T(UNIT|NULL|SCAL|ZERO|DISP|DIM|CTYP|CUNI|CRPX|CRVL|CDLT|RPOS)\d+")


@dataclass(frozen=True, eq=False)
class FitsTable:
    """`cards` has the extension's header, and then the primary one. Columns are counted from 0."""

    hdu: Any
    cards: Cards

    @property
    def names(self) -> list[str]:
        """A column whose name cannot be read has an empty one, and is known by its number."""
        names = [""] * self.cards["TFIELDS"]
        for place in range(len(names)):
            with suppress(InputError):
                names[place] = str(self.cards.get(f"TTYPE{place + 1}", ""))
        return names

    def unit(self, place: int) -> str:
        return str(self.cards.get(f"TUNIT{place + 1}", ""))

    def column(self, place: int) -> Any:
        """Its values, masked where they are the column's null."""
        scale, zero = (self.cards.number(f"{key}{place + 1}") for key in ("TSCAL", "TZERO"))
        null = self.cards.get(f"TNULL{place + 1}")
        try:
            values = np.asarray(self.hdu.data.field(place))
        except (ValueError, TypeError, KeyError, IndexError, AssertionError) as error:
            raise InputError(f"the table is damaged: {error}") from None
        if isinstance(null, int | float) and values.dtype.kind in "fiu":
            return np.ma.masked_array(values, values == null * (scale or 1) + (zero or 0))
        return values


def fits_tables(hdus: fits.HDUList, wanted: int | str | None) -> list[FitsTable]:
    """Every table that has columns, or just the one that is `wanted`."""
    tables = []
    for hdu in extensions(hdus, wanted):
        if isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and hdu.header.get("TFIELDS"):
            tables.append(FitsTable(hdu, Cards(hdu.header, hdus[0].header)))
            _make_readable(hdu.header)
    return tables


def _make_readable(header: fits.Header) -> None:
    """To read any column, astropy needs sound cards and a distinct name for each. `Cards` has the file's."""
    for index, card in reversed(list(enumerate(header.cards))):
        if card.keyword.startswith("TTYPE"):
            del header[index]
        elif _OF_A_COLUMN.fullmatch(card.keyword):
            try:
                card.value  # noqa: B018 (it parses the card)
            except fits.VerifyError:
                del header[index]
    header.extend((f"TTYPE{number}", f"c{number}") for number in range(1, header["TFIELDS"] + 1))
