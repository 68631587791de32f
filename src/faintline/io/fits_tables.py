"""The tables of a user's FITS file, of which only the cards and columns that are used need be sound."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.io import fits

from faintline.core.errors import InputError
from faintline.io.fits_files import Cards

_OF_A_COLUMN = re.compile(r"T(UNIT|NULL|SCAL|ZERO|DISP|DIM|CTYP|CUNI|CRPX|CRVL|CDLT|RPOS)\d+")


@dataclass(frozen=True, eq=False)
class FitsTable:
    """`cards` has the extension's header, and then the primary one. Columns are counted from 0."""

    hdu: Any
    cards: Cards

    @property
    def names(self) -> list[str]:
        return [str(self.cards.get(f"TTYPE{n + 1}", "")) for n in range(self.cards.get("TFIELDS", 0))]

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
    try:
        tried = list(hdus) if wanted is None else [hdus[wanted]]
    except (IndexError, KeyError):
        raise InputError(f"there is no extension {wanted!r}") from None
    tables = []
    for hdu in tried:
        if isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and hdu.header.get("TFIELDS"):
            tables.append(FitsTable(hdu, Cards(hdu.header, hdus[0].header)))
            _drop_malformed_cards(hdu.header)
    return tables


def _drop_malformed_cards(header: fits.Header) -> None:
    """astropy parses every column's cards to read any one. `Cards` still refuses those that are used."""
    for index, card in reversed(list(enumerate(header.cards))):
        if _OF_A_COLUMN.fullmatch(card.keyword):
            try:
                card.value  # noqa: B018 (it parses the card)
            except fits.VerifyError:
                del header[index]
