"""`--report`: one page that holds a command's results, and nothing that a browser would fetch or run."""

import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from fitting import CONFIGS

from faintline.config.references import REFERENCES, references
from faintline.io.stored import read_toml
from faintline.physics.line_relations import RELATIONS

FIT = """
# <script>alert(1)</script>
[lines.CO10]
relation = "chung22"
log10_norm = "a_CO"

[fields.copss]
kind = "line_cube"
line = "CO10"
z = 2.8

[likelihoods.pk]
kind = "power_3d"
data = "copss.csv"
unit = "uK"
h = 0.7
synthetic = true

[parameters]
a_CO = { min = -1, max = 1 }

[sampler]
ess = 500
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def fit(command):
    shutil.copy(CONFIGS / "data" / "copss.csv", ".")
    Path("fit.toml").write_text(FIT)


def test_a_report_holds_what_was_printed_and_follows_the_run(command, fit):
    report = Path("chains/fit/report.html")
    assert command("run", "fit.toml", "--no-plots")[0] == 0
    assert not report.exists()
    for options in (["--report"], ["--force", "--seed", 5]):
        _, printed, _ = command("run", "fit.toml", "--no-plots", *options)
        text = Page(report).text
        assert re.search(r"Converged: .*", printed)[0] in text
    assert "seed = 5" in text and "SYNTHETIC" in text
    assert "Chung et al. 2022" in text and "1605.03971" in text and "Shang" not in text


def test_users_text_stays_text_and_only_the_commands_own_figures_go_in(command, fit):
    folder = Path("chains", "&amp;")
    (folder / "forecast").mkdir(parents=True)
    (folder / "forecast" / "holiday.png").write_bytes(b"private")
    assert command("forecast", "fit.toml", "--report", "--output", folder)[0] == 0
    page = Page(folder / "report.html")
    assert "<script>alert(1)</script>" in page.text and folder.name in page.text
    assert not page.tags & {"script", "link"}
    assert [source[:32] for source in page.sources] == ["data:image/png;base64,iVBORw0KGg"]


def test_a_second_command_leaves_the_first_ones_report(command, fit):
    first, second = Path("chains/fit/report.html"), Path("chains/fit/report_forecast.html")
    assert command("run", "fit.toml", "--no-plots", "--report")[0] == 0
    before = first.read_bytes()
    status, printed, _ = command("forecast", "fit.toml", "--no-plots", "--report")
    assert status == 0 and second.name in printed
    assert re.search(r"b_CO10 .* fixed +fixed", printed)
    earlier = Page(second).text
    assert command("forecast", "fit.toml", "--no-plots", "--force", "--at", "a_CO=0.25")[0] == 0
    assert Page(second).text != earlier and first.read_bytes() == before


def test_another_file_of_that_name_is_kept(command, fit):
    report = Path("chains/fit/report.html")
    report.parent.mkdir(parents=True)
    report.write_text("mine")
    assert command("run", "fit.toml", "--no-plots")[0] == 0
    status, _, error = command("run", "fit.toml", "--no-plots", "--report")
    assert (status, report.read_text()) == (2, "mine") and "--force" in error


@pytest.mark.parametrize(
    ("name", "config", "cited", "left_out"),
    [
        ("run", "planck_sdss", ["Shang", "Daddi", "Chiang", "2013 IX", "emcee"], ["Zheng", "Van Cuyck"]),
        ("forecast", "forecast_tim", ["De Looze", "Béthermin", "Fonseca"], ["Shang", "Behroozi", "emcee"]),
        ("sed", "planck_boss", ["Switzer"], ["Shang", "Tinker"]),
        ("run", "concerto_cii", ["Van Cuyck", "Béthermin"], ["Shang", "Switzer"]),
    ],
)
def test_the_references_are_those_of_the_config(name, config, cited, left_out):
    works = " ".join(each.works for each in references(name, [read_toml(CONFIGS / f"{config}.toml")]))
    assert [author for author in cited + left_out if author in works] == cited


def test_every_published_relation_has_a_reference():
    for name in RELATIONS.keys() - {"schechter", "amplitudes"}:
        found = references("mock", [{"lines": {"X": {"relation": name}}}])
        assert any("relation" in each.part for each in found), name
    assert len({(each.part, each.works) for each in REFERENCES}) == len(REFERENCES)
