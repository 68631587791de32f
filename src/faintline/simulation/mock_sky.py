"""A mock field as a user makes it and looks at it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from astropy.table import Table
from numpy.typing import ArrayLike

from faintline.core.display import Shown, described
from faintline.core.files import FilePath
from faintline.core.progress import Report, silent
from faintline.core.work import Seed
from faintline.physics.instruments import Instrument
from faintline.records.cubes import CONCERTO, Geometry
from faintline.simulation.catalogue import complete_catalogue, draw_catalogue
from faintline.simulation.field import field_geometry, own_galaxies
from faintline.simulation.memory import refuse_large_field, stated_bytes
from faintline.simulation.model import SkyModel
from faintline.simulation.overview import scan
from faintline.simulation.sky import SkyMaps
from faintline.simulation.summary import reported_channels, summarise, summary_tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_SEED = 1


class MockSky(SkyMaps, Shown):
    """A catalogue seen by an instrument. Maps, in Jy/sr, are made when they are asked for.

    catalogue: the galaxies, as `complete_catalogue` gives them. Those outside the field are left out.
    geometry: the pixels, channels and beams.
    model: gives the dust templates, the [CII] relation and the limit between bright and faint.
    noise_Jy_sr: the rms in a voxel, which the beam does not smooth: one value, or one for each channel.
    seed: that of the noise.
    threads: how many make the maps; by default one a core, up to 8. The maps do not depend on it.

    A `component` is a name such as "total", "continuum", "CO" or "CII", or a sum such as "CII + faint".
    """

    @classmethod
    def draw(
        cls,
        geometry: Geometry,
        model: SkyModel,
        seed: Seed,
        *,
        galaxies: Table | None = None,
        noise_Jy_sr: ArrayLike = 0.0,
        threads: int | None = None,
        report: Report = silent,
    ) -> Self:
        """A new field of `model` in `geometry`. `seed` is a whole number or several, such as (run, field).

        Given `galaxies`, only the columns that they lack are drawn. `noise_Jy_sr` and `threads` are those of
        the class, and `report(message, fraction)` is told of the progress.
        """
        if galaxies is None:
            catalogue = draw_catalogue(geometry, model, seed, threads=threads, report=report)
        else:
            catalogue = complete_catalogue(galaxies, model, seed, threads=threads, report=report)
        return cls(catalogue, geometry, model, noise_Jy_sr, seed, threads)

    def summary(self, frequencies_GHz: Sequence[float] | None = None) -> dict[str, Any]:
        """What summary.json holds: counts of galaxies, and means (Jy/sr) and Poisson levels (Jy^2/sr).

        `frequencies_GHz` are the channels to report; by default the highest, the middle and the lowest.
        """
        return summarise(self, reported_channels(self.geometry, frequencies_GHz))

    def mean_intensities(self) -> Table:
        """Each component's mean in Jy/sr, with a row for each channel's `nu_GHz`."""
        return Table(scan(self, 0, {}).mean_intensities, meta={"SYNTHET": True})

    def plot(self, nu_GHz: float | None = None) -> "Figure":
        """The maps at `nu_GHz`, by default the highest channel; one spectrum; and the mean intensities."""
        channel = self.geometry.channel(self.geometry.frequencies[-1] if nu_GHz is None else nu_GHz)
        return scan(self, channel, {}).plot()

    def __repr__(self) -> str:
        return described(self, galaxies=len(self.catalogue), geometry=self.geometry, seed=self.seed)

    def _shown(self) -> Iterator[Any]:
        return summary_tables(self.summary())


def simulate(
    instrument: Instrument = CONCERTO,
    model: SkyModel | None = None,
    *,
    size_deg: ArrayLike | None = None,
    centre_deg: ArrayLike | None = None,
    catalogue: Table | FilePath | None = None,
    partly_empty: bool = False,
    seed: Seed = DEFAULT_SEED,
    max_memory_GB: float | None = None,
    threads: int | None = None,
    report: Report = silent,
) -> MockSky:
    """The mock field that `faintline simulate` makes, after the same checks.

    instrument: its channels, pixels, beam and noise.
    model: the relations and the cosmology; by default `SkyModel()`.
    size_deg: the field's side, or (width, height); by default 1.4, or what just holds the catalogue.
    centre_deg: (ra, dec); by default COSMOS, or the middle of the catalogue.
    catalogue: a table or file of at least redshift, ra, dec (degrees) and Mstar (Msun), to be completed.
    partly_empty: accept a catalogue that covers under 95% of the field.
    seed: a whole number, or several, such as (run, field).
    max_memory_GB: a field that needs more is refused; by default the machine's.
    threads: by default one a core, up to 8. The sky does not depend on it.
    report: is called with a message and the fraction done.
    """
    model = model or SkyModel()
    limit = stated_bytes(max_memory_GB)
    galaxies = None if catalogue is None else own_galaxies(catalogue, model, limit)
    geometry = field_geometry(instrument, size_deg, centre_deg, galaxies, partly_empty=partly_empty)
    rows = None if galaxies is None else len(galaxies)
    refuse_large_field(geometry, model, rows=rows, threads=threads, limit=limit)
    return MockSky.draw(
        geometry, model, seed, galaxies=galaxies, noise_Jy_sr=instrument.rms(), threads=threads, report=report
    )
