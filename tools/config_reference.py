"""The reference of every config, as Markdown, from the schemas and the docstrings that describe their keys.

A key's description is a line `key [unit]: meaning`, in the docstring of its section or of that section's
record. Several keys can share a line.
"""

from dataclasses import dataclass, field
from typing import get_args, get_origin

from docstrings import anchor_of, as_markdown, described, summary
from key_types import default_of, forms, is_section, listed, tables_in, type_name, type_of

from faintline.config.calibration import CalibrationConfig
from faintline.config.cube import CubeConfig
from faintline.config.fit import FitConfig
from faintline.config.maps import MapConfig
from faintline.config.mock_maps import MockMapsConfig
from faintline.config.simulate import SimulateConfig
from faintline.config.survey import CubeSurveyConfig, SurveyConfig
from faintline.config.variants import VariantsConfig

# The title, the schema, and a word that tells its tables from others of the same name.
CONFIGS = [
    ("A fit", FitConfig, "a fit"),
    ("Variants of a fit", VariantsConfig, "variants"),
    ("A survey of angular spectra", SurveyConfig, "angular spectra"),
    ("A survey of 3D spectra", CubeSurveyConfig, "3D spectra"),
    ("A measurement of sky maps", MapConfig, "sky maps"),
    ("Mock sky maps", MockMapsConfig, "mock maps"),
    ("A measurement of a cube", CubeConfig, "a cube"),
    ("A mock sky", SimulateConfig, "a mock sky"),
    ("A calibration", CalibrationConfig, "a calibration"),
]
TAGS = ("kind", "form")
HEADER = ["| Key | Type | Default | Unit | Meaning |", "|---|---|---|---|---|"]


@dataclass
class Table:
    """A heading of the reference. `borrowed` has the keys that are described elsewhere, by their link."""

    heading: str
    level: int
    intro: str = ""
    rows: list[str] = field(default_factory=list)
    borrowed: dict[str, list[str]] = field(default_factory=dict)
    below: list["Table"] = field(default_factory=list)
    own_tables: list[str] = field(default_factory=list)

    @property
    def link(self):
        return f"[{self.heading}](#{anchor_of(self.heading)})"

    def __str__(self):
        notes = [f"Its tables are {listed(self.own_tables, 'and')}."] if len(self.own_tables) > 1 else []
        notes += [f"It has the table {self.own_tables[0]}."] if len(self.own_tables) == 1 else []
        if shared := [f"{listed(keys, 'and')}, as in {link}" for link, keys in self.borrowed.items()]:
            notes.append(f"It{' also' if self.rows or notes else ''} takes {'; and '.join(shared)}.")
        rows = "\n".join([*HEADER, *self.rows]) if self.rows else ""
        parts = [
            f"{'#' * self.level} {self.heading}",
            self.intro,
            rows,
            " ".join(notes),
            *map(str, self.below),
        ]
        return "\n\n".join(filter(None, parts))


def joined(cells, between):
    """One cell for the keys that share a row."""
    return cells[0] if len(set(cells)) == 1 else between.join(cell or "none" for cell in cells)


def tag_of(schema):
    """The key that tells this section from the others of its table, if there is one."""
    for name in TAGS:
        key = schema.model_fields.get(name)
        if key and key.is_required() and len(values := get_args(key.annotation)) == 1:
            return name, values[0]
    return None, None


def descriptions(schema):
    """Each line that describes some of its keys, with the line's owner and those keys, the nearest first."""
    left = [name for name in schema.model_fields if name != tag_of(schema)[0]]
    for base in schema.__mro__:
        for owner in (base, *(vars(base)["record"].__mro__ if "record" in vars(base) else ())):
            for line in described(owner):
                if names := [name for name in line.names if name in left]:
                    left = [name for name in left if name not in names]
                    yield owner, line, names
    if left:
        raise LookupError(f"add the line `{left[0]} [unit]: meaning` to the docstring of {schema.__name__}")


def in_order(schema, *, is_config):
    """A config's tables come in the order of its schema. Within a table, required keys come first."""
    keys = schema.model_fields
    if is_config:
        return sorted(descriptions(schema), key=lambda each: list(keys).index(each[2][0]))
    return sorted(descriptions(schema), key=lambda each: not keys[each[2][0]].is_required())


def holds_only_tables(kind):
    return all(
        is_section(form) or (get_origin(form) in (dict, list) and holds_only_tables(get_args(form)[-1]))
        for form, _ in forms(kind)
    )


class Reference:
    """A table or a key that several configs have is described where it first appears."""

    def __init__(self):
        self.table_of, self.table_with, self.headings = {}, {}, set()

    def fill(self, table, schema, path, word):
        for owner, line, names in in_order(schema, is_config=not path):
            keys = [schema.model_fields[name] for name in names]
            quoted, defaults = [f"`{name}`" for name in names], list(map(default_of, keys))
            types = [type_name(type_of(key)) for key in keys]
            held = {}
            for name, key in zip(names, keys, strict=True):
                held.update(tables_in(type_of(key), path + name))
            first = self.table_with.setdefault((owner, line, *defaults, *types, *held), table)
            if first is not table:
                table.borrowed.setdefault(first.link, []).extend(quoted)
                continue
            meaning = as_markdown(line.meaning, sentence=True)
            is_new = held and not held.keys() & self.table_of.keys()
            if is_new and holds_only_tables(type_of(keys[0])):
                required = " It is required." if keys[0].is_required() else ""
                table.own_tables.append(self.add_tables(table, held, meaning + required, word).link)
                continue
            if is_new:
                meaning += f" Its table is {self.add_tables(table, held, '', word).link}."
            elif held:
                meaning += f" The keys are those of {listed([self.table_of[s].link for s in held], 'and')}."
            unit = as_markdown(line.unit)
            cells = [", ".join(quoted), joined(types, "; "), joined(defaults, ", "), unit, meaning]
            table.rows.append(f"| {' | '.join(cells)} |")

    def add_tables(self, parent, held, intro, word):
        """The heading of one key's table. If that has several kinds, each gets a heading below it."""
        (name,) = set(held.values())
        path = name.strip("[]") + "."
        table = Table(f"`{name}`" + (f" of {word}" if name in self.headings else ""), parent.level + 1, intro)
        self.headings.add(name)
        parent.below.append(table)
        for schema in held:
            self.table_of[schema] = own = table
            tag, value = tag_of(schema)
            if tag:
                own = Table(f'`{tag} = "{value}"`', table.level + 1, as_markdown(summary(schema)))
                table.below.append(own)
            self.fill(own, schema, path, word)
        if len(held) > 1:
            kinds = listed([each.link for each in table.below], "or")
            table.intro = f"{intro} Each has {kinds}.".strip()
        return table


def config_reference():
    reference, tables = Reference(), []
    for title, schema, word in CONFIGS:
        tables.append(Table(title, level=2))
        reference.fill(tables[-1], schema, "", word)
    return "\n\n".join(map(str, tables)) + "\n"
