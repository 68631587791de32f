"""The tables of a cube's 3D spectra and null tests, from their summary."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from faintline.plots.tables import figures_table


def tables_3d(summary: Mapping[str, Any], power_of: str) -> Iterator[Table | Text]:
    """Each box's monopoles, then the null tests. A cube's own spectrum is the power of `power_of`."""
    spectra = summary["spectra"]
    rows = [dict(zip(spectra, row, strict=True)) for row in zip(*spectra.values(), strict=True)]
    for box in summary["boxes"]:
        yield from map(Text, _box_notes(box))
        fields = [*box["lines"], *([box["galaxies"]["field"]] if box["galaxies"] else [])]
        yield _monopoles([row for row in rows if row["multipole"] == 0 and row["field1"] in fields])
    yield Text("These are monopoles in Mpc^3, times Jy/sr for each cube.")
    if any(row["field1"] == row["field2"] and not row["field1"].startswith("galaxies") for row in rows):
        yield Text(f"A cube's own spectrum is the power of {power_of}.")
    if summary["stack"]:
        yield Text(summary["stack"])
    yield from _null_tests(summary)


def _monopoles(rows: Sequence[Mapping[str, Any]]) -> Table:
    """A row for each bin, and a column for each pair of fields."""
    columns: dict[str, dict[tuple[float, float], str]] = {}
    for row in rows:
        column = columns.setdefault(f"{row['field1']} x {row['field2']}", {})
        column[row["k_min"], row["k_max"]] = f"{row['value']:.3g} +- {row['sigma']:.2g}"
    bins = sorted({(row["k_min"], row["k_max"]) for row in rows})
    return figures_table(
        ["k [1/Mpc]", *columns],
        (
            [f"{low:g} to {high:g}", *(each.get((low, high), "") for each in columns.values())]
            for low, high in bins
        ),
    )


def _null_tests(summary: Mapping[str, Any]) -> Iterator[Table | Text]:
    if not summary["null_tests"]:
        yield Text("There are no null tests, which take splits or galaxies.")
        return
    table = figures_table(["Null test", "chi^2", "dof", "PTE", ""])
    for test in summary["null_tests"]:
        verdict = "FAILED" if test["failed"] else "passed"
        table.add_row(test["name"], f"{test['chi2']:.1f}", str(test["dof"]), f"{test['pte']:.2g}", verdict)
    yield table
    yield Text(f"A test fails if its PTE, the chance of a larger chi^2, is under {summary['least_pte']:.2g}.")
    for sentence in summary["failed_checks"]:
        yield Text(sentence, "bold red")


def _box_notes(box: Mapping[str, Any]) -> Iterator[str]:
    bands = (
        "{} is {} in {:g} to {:g} GHz".format(name, line, *box["band_GHz"][name])
        for name, line in box["lines"].items()
    )
    yield f"At z = {box['z']:.3f}, {' and '.join(bands)}, and is {box['masked_fraction']:.0%} masked."
    yield (
        f"  {box['modes_left_out']:.0%} of the modes are left out, "
        f"and the lowest k_par that remains is {box['lowest_k_par']:.3g}/Mpc."
    )
    if galaxies := box["galaxies"]:
        yield f"  There are {galaxies['count']:,} galaxies, whose selection is from {galaxies['selection']}."
