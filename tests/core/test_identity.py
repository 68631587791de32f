from dataclasses import dataclass, field

import numpy as np

from faintline.config.schema import Section
from faintline.core.identity import Identity, in_words


@dataclass
class Beam:
    fwhm: float = 1.0


@dataclass
class Released:
    nu: float
    gain: float = 1.0
    beam: Beam | None = None


@dataclass
class Later(Released):
    offset: float = 0.0
    sidelobe: Beam = field(default_factory=Beam)


STORED = Identity({"map": Released(545)}).entries


def changes(record):
    return in_words(Identity({"map": record}).changes_since(STORED))


def test_an_option_that_a_stored_file_lacks_is_no_change_at_its_default():
    assert changes(Later(545.0)) == ""
    assert changes(Later(545, offset=2)) == "map.offset was absent and is now 2"
    assert changes(Later(545, sidelobe=Beam(3))) == "map.sidelobe.fwhm was absent and is now 3"


def test_a_record_that_is_new_is_a_change_though_it_holds_only_defaults():
    assert changes(Later(545, beam=Beam())) == "map.beam.fwhm was absent and is now 1"
    assert "other.fwhm" in Identity({"map": Released(545), "other": Beam()}).changes_since(STORED)


def test_a_stored_option_that_returns_to_its_default_is_a_change():
    stored = Identity({"map": Released(545, gain=2)}).entries
    assert Identity({"map": Later(545)}).changes_since(stored) == {"map.gain": "was 2 and is now 1"}


def test_a_configs_tables_follow_the_same_rule():
    class Mask(Section):
        radius: float = 3.0

    class LaterMask(Mask):
        completeness: list[float] = [1.0]  # noqa: RUF012

    stored = Identity({"mask": Mask(radius=2.0)}).entries
    assert not Identity({"mask": LaterMask(radius=2.0)}).changes_since(stored)
    assert Identity({"mask": LaterMask(radius=2.0, completeness=[0.8])}).changes_since(stored)


def test_arrays_count_by_their_contents_but_not_their_last_digits():
    values = np.geomspace(1e-50, 1e50, 7) * 1.1
    stored = Identity({"data": values}).entries
    assert not Identity({"data": values * (1 + 1e-15)}).changes_since(stored)
    assert Identity({"data": values * 1.001}).changes_since(stored) == {"data": "has changed"}
