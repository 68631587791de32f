"""The keys that say how to read a catalogue, wherever a config names one."""

from typing import Any

from faintline.config.tables import TableKeys


class CatalogueKeys(TableKeys):
    """A table's keys, and the extension of a FITS file that has several catalogues.

    hdu: the name or number of the FITS extension, if several hold positions; see docs/catalogues.md.
    """

    hdu: int | str | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `open_catalogue`."""
        return self.model_dump(include=set(CatalogueKeys.model_fields), exclude_none=True)
