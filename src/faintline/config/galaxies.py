"""The table that names a galaxy survey to cross with a cube."""

from pathlib import Path
from typing import Any

from pydantic import model_validator

from faintline.config.catalogues import CatalogueKeys
from faintline.config.fields import distribution_in
from faintline.config.paths import File
from faintline.config.schema import Setting
from faintline.core.errors import located
from faintline.io.objects import read_objects
from faintline.io.weight_images import read_weights
from faintline.pipeline.galaxy_surveys import GalaxySurvey
from faintline.records.cubes import Geometry


class _ObjectsSection(CatalogueKeys):
    """A catalogue and how to read it, or just its file's name.

    catalogue: a FITS, ECSV or text file, with `ra`, `dec` and `redshift`.
    weights: the columns to multiply, by default `weight` if there is one. An inner list `[a, b]` stands for a
        + b - 1.
    """

    catalogue: File
    weights: list[str | list[str]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_a_name_alone(cls, table: Any) -> Any:
        return {"catalogue": table} if isinstance(table, str) else table


class GalaxySurveySection(_ObjectsSection):
    """The keys of `GalaxySurvey.of`.

    redshift_error: sigma_z / (1 + z), or the name of a column of sigma_z. By default it is the column
        `redshift_error`.
    randoms: a catalogue of unclustered points with the survey's selection. A file's name can stand for this
        table.
    selection_function: in place of randoms, a FITS image or cube on the cube's pixels, in proportion to the
        expected number of galaxies.
    nz: a table of the selection's n(z).
    """

    redshift_error: Setting | None = None
    randoms: _ObjectsSection | None = None
    selection_function: File | None = None
    nz: File | None = None

    def build(self, folder: Path, geometry: Geometry, **spectral: Any) -> GalaxySurvey:
        """Paths are from `folder`. `geometry` is the whole cube's, and `spectral` says how it is read."""
        randoms = selection = None
        if self.randoms:
            with located("randoms"):
                section = self.randoms
                randoms = read_objects(folder / section.catalogue, section.weights, **section.reading)
        if self.selection_function:
            with located("selection_function"):
                selection = read_weights(folder / self.selection_function, geometry, **spectral)
        return GalaxySurvey.of(
            folder / self.catalogue,
            redshift_error=self.redshift_error,
            weights=self.weights,
            randoms=randoms,
            selection=selection,
            nz=distribution_in(folder / self.nz) if self.nz else None,
            **self.reading,
        )
