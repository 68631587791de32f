"""The commands for observed data: clean and measure."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from faintline.cli.terminal import (
    Config,
    Force,
    NoPlots,
    Output,
    Seed,
    WithReport,
    console,
    present,
    progress,
)
from faintline.core.errors import InputError
from faintline.plots.cube_tables import measurement_tables

commands = typer.Typer()


class Method(StrEnum):
    arpls = "arpls"
    polynomial = "polynomial"
    pca = "pca"


@commands.command()
def clean(
    cube: Annotated[Path, typer.Argument(metavar="CUBE", help="A FITS cube.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A FITS file or a folder. Default: chains/<cube name>."),
    ] = None,
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="How to find the continuum.")
    ] = Method.arpls,
    lam: Annotated[
        float | None, typer.Option(help="arPLS's stiffness. Default: chosen by cross-validation.")
    ] = None,
    components: Annotated[int, typer.Option(min=1, help="The components that PCA removes.")] = 2,
    degree: Annotated[
        int | None, typer.Option(min=0, help="The polynomial's degree. Default: what the band needs.")
    ] = None,
    save_continuum: Annotated[
        bool, typer.Option("--save-continuum", help="Write the continuum too.")
    ] = False,
    hdu: Annotated[
        str | None, typer.Option(help="The extension's number or name. Default: the first cube.")
    ] = None,
    unit: Annotated[str | None, typer.Option(help="The data's unit, in place of BUNIT.")] = None,
    spectral_unit: Annotated[
        str | None, typer.Option(help="The spectral axis's unit, in place of CUNIT.")
    ] = None,
    rest_frequency: Annotated[
        float | None, typer.Option(help="A velocity axis's rest frequency in GHz, in place of RESTFRQ.")
    ] = None,
    beam: Annotated[float | None, typer.Option(help="The beam's FWHM in arcsec, for Jy/beam.")] = None,
    dish: Annotated[float | None, typer.Option(help="Or the dish's diameter in m.")] = None,
    card: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="A header card to supply or replace; KEY= removes it. Repeatable."
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Remove the continuum from a FITS cube, keeping its header, layout and unit."""
    from faintline.cleaning.cubes import cleaning_notes
    from faintline.workflows import clean as workflow

    with progress() as report:
        done = workflow.clean(
            cube,
            output,
            method=method.value,
            lam=lam,
            components=components,
            degree=degree,
            save_continuum=save_continuum,
            force=force,
            report=report,
            hdu=int(hdu) if hdu and hdu.isdecimal() else hdu,
            unit=unit,
            spectral_unit=spectral_unit,
            beam_fwhm_arcsec=beam,
            dish_m=dish,
            rest_frequency_GHz=rest_frequency,
            cards=dict(map(_parse_card, card or ())),
        )
    screen = console()
    marks = {key: done[key] for key in ("lam_was_chosen", "flagged_fraction", "synthetic")}
    for note in cleaning_notes(done["shape"], done["band_GHz"], done["unit"], done["cleaning"], **marks):
        screen.print(note)
    screen.print(f"Wrote {', '.join(map(str, done['files']))}")


def _parse_card(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--card takes KEY=VALUE, such as CDELT3=1e9, not '{text}'")
    try:
        return key, int(value) if value.lstrip("+-").isdecimal() else float(value)
    except ValueError:
        return key, {"T": True, "F": False, "TRUE": True, "FALSE": False}.get(value.upper(), value.strip("'"))


@commands.command()
def measure(
    context: typer.Context,
    config: Config,
    output: Output = None,
    seed: Seed = None,
    no_plots: NoPlots = False,
    with_report: WithReport = False,
    force: Force = False,
) -> None:
    """Measure HEALPix maps and catalogues, or a cube: bandpowers with windows and a covariance."""
    from faintline.core.output import output_folder
    from faintline.workflows import measure as workflow

    with progress() as report:
        summary = workflow.measure(config, output, seed=seed, plots=not no_plots, force=force, report=report)
    if summary["kind"] == "cube":
        shown = measurement_tables(summary)
    else:
        from faintline.analysis.map_spectra import described_maps

        shown = described_maps(summary, "To be fitted" if summary["fit"] else "In bandpowers.fits")
    folder = output_folder(config, output)
    present(
        context, folder, shown, [folder / name for name in summary["files"] if name != summary.get("fit")]
    )
    console().print(f"Wrote {', '.join(summary['files'])} in {folder}")
    if summary.get("needs_prior"):
        console().print(f"A fit needs a prior from `faintline calibrate`; see {folder / summary['fit']}")
    elif summary.get("fit"):
        priors = ", with broad default priors," if summary["default_priors"] else ""
        console().print(f"Fit them{priors} with: faintline run {folder / summary['fit']}")
