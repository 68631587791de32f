"""The keys that say which data a likelihood fits: its file, and the rows to keep."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from faintline.config.paths import File
from faintline.config.schema import Interval, text_or
from faintline.config.tables import TableKeys
from faintline.core.errors import InputError, located, suggest
from faintline.io import datasets, measurements, sacc
from faintline.io.row_cuts import Cuts
from faintline.io.sacc_files import is_sacc
from faintline.records.measurements import MAX_MULTIPOLE, Bandpowers, FieldMeasurement, Measurement, spelling
from faintline.records.tracers import Tracer
from faintline.theory import Sky

_Entry = TypeVar("_Entry")
_Data = TypeVar("_Data", bound=Measurement)
_FieldData = TypeVar("_FieldData", bound=FieldMeasurement)


def selected(data: _FieldData, fields: list[str] | None, source: str) -> _FieldData:
    named = list(dict.fromkeys(data.row_fields.ravel().tolist()))
    for name in fields or ():
        if name not in named:
            raise InputError(f"fields: {source} has no field '{name}'; {suggest(name, named)}")
    return data if fields is None else data.of_fields(fields)


def cut(data: Bandpowers, ell_range: list[float] | None) -> Bandpowers:
    with located("ell_range"):
        return data.within(ell_range[0], ell_range[1]) if ell_range else data


def by_pair(table: Mapping[str, _Entry]) -> dict[tuple[str, str], _Entry]:
    """A table whose keys are pairs of fields, written as "a x b"."""
    found = {}
    for pair, entry in table.items():
        first, *rest = (name.strip() for name in pair.split(" x "))
        if len(rest) != 1:
            raise InputError(f'write a pair of fields as "a x b", not "{pair}"')
        found[first, rest[0]] = entry
    return found


class DataSection(TableKeys):
    """The keys that every likelihood has.

    data: a table, a SACC file or a public data set; see docs/data.md.
    covariance: a matrix in the order of the data's rows. Without one, the `sigma` column is used. A
        luminosity function takes none.
    n_simulations: how many simulations gave the covariance. The likelihood is then that of Sellentin &
        Heavens 2016. Luminosity functions and masked spectra refuse it.
    synthetic: marks every output as synthetic, as a mark in the data does.
    """

    kind: str
    data: File
    covariance: File | None = None
    n_simulations: int | None = None
    synthetic: bool = False

    def _read(self, folder: Path, reader: Callable[..., _Data], *unit: Any, **options: Any) -> _Data:
        if self.data.startswith(datasets.PREFIX):
            self.refuse_table_keys("data")
            known = datasets.BANDPOWERS if self.kind == "bandpowers" else {}
            data: Any = datasets.load_dataset(self.data, known)
            if self.covariance or any(unit):
                raise InputError("a public data set brings its own covariance and unit")
        else:
            if reader is sacc.read_sacc:
                self.refuse_table_keys("data")
            else:
                options["selection"] = self.selection
            covariance = folder / self.covariance if self.covariance else None
            data = reader(folder / self.data, covariance, *unit, **options)
        return replace(data, synthetic=True) if self.synthetic else data


class FieldDataSection(DataSection):
    """The keys of data whose rows measure fields.

    unit: that of the intensity fields, or a table with one for each: Jy/sr, kJy/sr, MJy/sr, K_CMB, mK_CMB or
        uK_CMB. Cubes can also be in K, mK or uK, which are Rayleigh-Jeans. By default it is the file's own,
        or else Jy/sr.
    fields: keeps only the rows of these fields. Otherwise every field in the data must be defined.
    """

    unit: Annotated[Any, text_or(dict[str, str])] = None
    fields: list[str] | None = None

    def _read_fields(self, folder: Path, sky: Sky, reader: Callable[..., _FieldData]) -> _FieldData:
        cuts = Cuts(self.fields, defined=sky.fields)
        return self._of_sky(self._read(folder, reader, self.unit or None, cuts=cuts), sky)

    def _of_sky(self, data: _FieldData, sky: Sky) -> _FieldData:
        with located(self.data):
            data = data.spelt_as(sky.fields)
            if self.fields is not None:
                data = data.of_fields([spelling(name, sky.fields) for name in self.fields])
            for name in dict.fromkeys(data.row_fields.ravel().tolist()):
                sky[name]
        return data


class BandpowerDataSection(FieldDataSection):
    """The keys that read and cut angular spectra.

    ell_range: keeps the bands whose central multipole is in this closed range, with their whole windows.
    ell_ranges: gives some pairs a range of their own instead, as in `{ "lrg x lrg" = [50, 300] }`.
    quantity: "D_ell" if the values and errors are l(l+1) C_ell / 2 pi, and a band is the mean of that. By
        default it is what the file says, or else "C_ell".
    beams: whether a SACC file's spectra still hold the beams that it lists. It is required where they would
        move the model.
    beam_arcmin [arcmin]: the FWHM of each field's Gaussian beam, if the spectra still hold it, as in `{ y =
        10 }`. The beams then multiply the model and its shot noise.
    """

    ell_range: Interval | None = None
    ell_ranges: dict[str, Interval] | None = None
    quantity: Literal["C_ell", "D_ell"] | None = None
    beams: Literal["removed", "included"] | None = None
    beam_arcmin: dict[str, float] | None = None

    def read(self, folder: Path, defined: Collection[str] = ()) -> Bandpowers:
        """The rows, read before the sky is built, since they can describe fields beside those `defined`."""
        is_dataset = self.data.startswith(datasets.PREFIX)
        is_table = is_dataset or not is_sacc(folder / self.data)
        if self.beams and is_table:
            raise InputError("beams: only a SACC file lists beams; give those of a table as beam_arcmin")
        if self.quantity and is_dataset:
            raise InputError("quantity: a public data set brings its own")
        if self.beam_arcmin and self.beams == "included":
            raise InputError('beam_arcmin: with beams = "included" the file gives the beams; state them once')
        ends = [*self.ell_range, *chain(*(self.ell_ranges or {}).values())] if self.ell_range else []
        widest = [min(ends), max(ends)] if self.ell_ranges and ends else self.ell_range
        options = {"quantity": self.quantity, "cuts": Cuts(self.fields, widest, defined)}
        if not is_table:
            return self._read(folder, sacc.read_sacc, self.unit or None, beams=self.beams, **options)
        data = self._read(folder, measurements.read_bandpowers, self.unit or None, **options)
        return selected(data, self.fields, self.data) if is_dataset else data

    def _as_fitted(self, data: Bandpowers, sky: Sky) -> Bandpowers:
        """The rows that the cuts keep, with any beams in their windows."""
        data = self._of_sky(data, sky)
        if self.ell_ranges:
            low, high = self.ell_range or (0, MAX_MULTIPOLE)
            with located("ell_ranges"):
                data = data.within(low, high, by_pair(self.ell_ranges))
        else:
            data = cut(data, self.ell_range)
        with located("beam_arcmin"):
            return data.with_beams(self.beam_arcmin) if self.beam_arcmin else data

    def tracers(self, data: Bandpowers) -> dict[str, Tracer]:
        """What the data say of the fields that are kept."""
        kept = self.fields or list(data.tracers)
        return {
            spelling(name, kept): entry
            for name, entry in data.tracers.items()
            if spelling(name, kept) in kept
        }
