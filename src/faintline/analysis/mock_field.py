"""A mock field as a user makes it and looks at it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from astropy.table import Table
from numpy.typing import ArrayLike
from rich.text import Text

from faintline.core.display import Shown
from faintline.core.files import FilePath
from faintline.core.progress import Report, silent
from faintline.core.work import Seed
from faintline.physics.instruments import Instrument
from faintline.plots.tables import by_frequency
from faintline.records.cubes import CONCERTO
from faintline.simulation.field import field_geometry, own_galaxies
from faintline.simulation.memory import refuse_large_field, stated_bytes
from faintline.simulation.model import SkyModel
from faintline.simulation.overview import Overview, scan
from faintline.simulation.sky import MockSky
from faintline.simulation.summary import reported_channels, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_SEED = 1


class MockField(MockSky, Shown):
    """A `MockSky` that shows the command's tables and draws its overview.

    `catalogue`, `geometry`, `model`, `noise_Jy_sr`, `seed` and `threads` are those of `MockSky`.
    """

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
        return overview_figure(scan(self, channel, {}))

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
) -> MockField:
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
    return MockField.draw(
        geometry, model, seed, galaxies=galaxies, noise_Jy_sr=instrument.rms(), threads=threads, report=report
    )


def overview_figure(overview: Overview) -> "Figure":
    """The figure of a pass over a field's channels."""
    from faintline.plots.simulation import plot_overview

    sky = overview.sky
    maps = {name: sky.map(overview.channel, name) for name in ("continuum", "bright", "faint", "CII")}
    return plot_overview(sky.geometry, overview.channel, maps, overview.spectra, overview.means)


def summary_tables(summary: Mapping[str, Any]) -> Iterator[Any]:
    """What the command prints of a summary, and what Jupyter shows."""
    galaxies = summary["galaxies"]
    depth, height, width = summary["shape"]
    outside = f" (and {galaxies['outside']:,} outside it)" if galaxies["outside"] else ""
    yield Text(
        f"SYNTHETIC DATA: {galaxies['in_field']:,} galaxies in a field of {summary['area_deg2']:.3g} deg^2"
        f"{outside}; {width} x {height} pixels, {depth} channels, seed {summary['seed']}"
    )
    channels = summary["channels"]
    for key, title in (("mean_Jy_sr", "Mean [Jy/sr]"), ("poisson_Jy2_sr", "Poisson [Jy^2/sr]")):
        rows = ([name, *(f"{channel[key][name]:.3g}" for channel in channels)] for name in channels[0][key])
        yield by_frequency(title, (channel["nu_GHz"] for channel in channels), rows)
