"""The keys that say which data a likelihood fits: its file, and the rows to keep."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from faintline.core.errors import InputError, located, suggest
from faintline.core.measurements import Bandpowers, FieldMeasurement, Measurement, spelling
from faintline.core.tracers import Tracer
from faintline.io import datasets, measurements, sacc
from faintline.theory import Sky
from faintline.workflows.config import Interval, Section, text_or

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
        return data.within(*ell_range) if ell_range else data


class DataSection(Section):
    """The keys that every likelihood has."""

    kind: str
    data: str
    covariance: str | None = None
    n_simulations: int | None = None
    synthetic: bool = False

    def _read(self, folder: Path, reader: Callable[..., _Data], *unit: Any) -> _Data:
        if self.data.startswith(datasets.PREFIX):
            known = datasets.BANDPOWERS if self.kind == "bandpowers" else {}
            data: Any = datasets.load_dataset(self.data, known)
            if self.covariance or any(unit):
                raise InputError("a public data set brings its own covariance and unit")
        else:
            data = reader(folder / self.data, folder / self.covariance if self.covariance else None, *unit)
        return replace(data, synthetic=True) if self.synthetic else data


class FieldDataSection(DataSection):
    unit: Annotated[Any, text_or(dict[str, str])] = None
    fields: list[str] | None = None

    def _read_fields(self, folder: Path, sky: Sky, reader: Callable[..., _FieldData]) -> _FieldData:
        return self._of_sky(self._read_in_unit(folder, reader), sky)

    def _read_in_unit(self, folder: Path, reader: Callable[..., _FieldData]) -> _FieldData:
        return self._read(folder, reader, *([self.unit] if self.unit else []))

    def _of_sky(self, data: _FieldData, sky: Sky) -> _FieldData:
        with located(self.data):
            data = data.spelt_as(sky.fields)
        data = selected(data, self.fields, self.data)
        with located(self.data):
            for name in dict.fromkeys(data.row_fields.ravel().tolist()):
                sky[name]
        return data


class BandpowerDataSection(FieldDataSection):
    ell_range: Interval | None = None
    quantity: Literal["C_ell", "D_ell"] | None = None
    beams: Literal["removed", "included"] | None = None

    def read(self, folder: Path) -> Bandpowers:
        """All the rows. They are read before the sky is built, since they can describe its fields."""
        is_sacc = Path(self.data).suffix.lower() in sacc.SUFFIXES
        if self.beams and not is_sacc:
            raise InputError("beams: only a SACC file lists beams")
        if self.quantity and self.data.startswith(datasets.PREFIX):
            raise InputError("quantity: a public data set brings its own")
        reader = partial(sacc.read_sacc, beams=self.beams) if is_sacc else measurements.read_bandpowers
        data = self._read_in_unit(folder, reader)
        return data.as_d_ell() if self.quantity == "D_ell" else data

    def tracers(self, data: Bandpowers) -> dict[str, Tracer]:
        """What the data say of the fields that are kept."""
        kept = self.fields or list(data.tracers)
        return {
            spelling(name, kept): entry
            for name, entry in data.tracers.items()
            if spelling(name, kept) in kept
        }
