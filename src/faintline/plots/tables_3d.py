"""The tables of a cube's 3D spectra and null tests, from their summary."""

from collections.abc import Iterator, Mapping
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
        pairs: dict[str, dict[str, str]] = {}
        for row in rows:
            if row["multipole"] == 0 and row["field1"] in (
                *box["lines"],
                (box["galaxies"] or {}).get("field"),
            ):
                column = pairs.setdefault(f"{row['field1']} x {row['field2']}", {})
                column[f"{row['k_min']:g} to {row['k_max']:g}"] = f"{row['value']:.3g} +- {row['sigma']:.2g}"
        bins = sorted(
            {name for column in pairs.values() for name in column}, key=lambda s: float(s.split()[0])
        )
        cells = ([name, *(column.get(name, "") for column in pairs.values())] for name in bins)
        yield figures_table(["k [1/Mpc]", *pairs], cells)
    yield Text("These are monopoles in Mpc^3, times Jy/sr for each cube.")
    if any(row["field1"] == row["field2"] and not row["field1"].startswith("galaxies") for row in rows):
        yield Text(f"A cube's own spectrum is the power of {power_of}.")
    if summary["stack"]:
        yield Text(summary["stack"])
    if not (tests := summary["null_tests"]):
        yield Text("There are no null tests, which take splits or galaxies.")
        return
    yield figures_table(
        ["Null test", "chi^2", "dof", "PTE", ""],
        (
            [test["name"], f"{test['chi2']:.1f}", str(test["dof"]), f"{test['pte']:.2g}", _verdict(test)]
            for test in tests
        ),
    )
    for sentence in summary["failed_checks"]:
        yield Text(sentence, "bold red")


def _verdict(test: Mapping[str, Any]) -> str:
    return "FAILED" if test["failed"] else "passed"


def _box_notes(box: Mapping[str, Any]) -> Iterator[str]:
    bands = (
        "{} is {} in {:g} to {:g} GHz".format(name, line, *box["band_GHz"][name])
        for name, line in box["lines"].items()
    )
    yield f"At z = {box['z']:.3f}, {' and '.join(bands)}, and is {box['masked_fraction']:.0%} masked."
    yield (
        f"  {box['modes_left_out']:.0%} of the modes are left out as erased, "
        f"and the lowest k_par that remains is {box['lowest_k_par']:.3g}/Mpc."
    )
    if galaxies := box["galaxies"]:
        yield f"  There are {galaxies['count']:,} galaxies, whose selection is from {galaxies['selection']}."
