"""The published work that a command rests on, given its configs."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from faintline.physics.line_relations import RELATIONS


class Reference(NamedTuple):
    """The `works` behind a `part` of faintline.

    They apply `when` any of some patterns fits the command's name or a config's `dotted.key=value`,
    `unless` any of some others does. Spaces separate patterns.
    """

    part: str
    works: str
    when: str
    unless: str = ""


def _kinds(*names: str) -> str:
    return " ".join(f"likelihoods.*.kind={name}" for name in names)


def _relation(name: str, works: str) -> Reference:
    return Reference(f"the line relation `{name.rstrip('*')}`", works, f"*lines.*.relation={name}")


def _star_formation(name: str, works: str) -> Reference:
    return Reference(f"the star formation `{name}`", works, f"*lines.*.star_formation={name}")


def _data(name: str, part: str, works: str) -> Reference:
    return Reference(part, works, f"likelihoods.*.data=*{name}*")


_CONTINUUM = _kinds("bandpowers", "tomography", "mean_intensity", "sfrd") + " survey.ell_edges=*"
_MOCKS = "simulate calibrate " + _kinds("masked_cii")
_NO_HALOES = "sed likelihoods.*.linear* survey.linear*"

REFERENCES = [
    Reference(
        "cross-power fits, templates and forecasts",
        "Switzer et al. 2019, Intensity Mapping in the Presence of Foregrounds and "
        "Correlated Continuum Emission",
        f"forecast sed {_kinds('bandpowers', 'tomography')}",
    ),
    Reference("the matter power spectrum", "CAMB", "run compare forecast sed simulate calibrate power_3d.*"),
    Reference(
        "its nonlinear part",
        "Takahashi et al. 2012",
        "*.power=halofit *.transition=[!0]* *.transition=0.*[1-9]*",
    ),
    Reference(
        "haloes",
        "Tinker et al. 2008 and 2010; Tinker & Wetzel 2010; Duffy et al. 2008",
        f"{_CONTINUUM} {_MOCKS} lines.*.relation=*",
        _NO_HALOES,
    ),
    Reference("the dust", "Shang et al. 2012", _CONTINUUM, f"{_NO_HALOES} model.dust=maniyar21"),
    Reference(
        "the dust `maniyar21`",
        "Maniyar, Béthermin & Lagache 2021 (arXiv:2006.16329); Béthermin et al. 2017, for its spectrum",
        "model.dust=maniyar21",
        _NO_HALOES,
    ),
    Reference("the CO ladder", "Daddi et al. 2015", "parameters.r_CO[.=]* parameters.A_CO[.=]*", "sed"),
    Reference("hot gas", "Arnaud et al. 2010", "parameters.A_tSZ* fields.*.kind=compton_y", _NO_HALOES),
    Reference("a halo occupation", "Zheng et al. 2005; Nicola et al. 2020", "fields.*.hod*", "sed"),
    Reference(
        "the transition term, or the correlation of galaxies with gas",
        "Koukoufilippas et al. 2020 (arXiv:1909.09102)",
        "parameters.rho_gy* *.transition=[!0]* *.transition=0.*[1-9]*",
        "sed",
    ),
    _relation("delooze14*", "De Looze et al. 2014"),
    _relation("silva15*", "Silva et al. 2015"),
    _relation("lagache18", "Lagache et al. 2018"),
    _relation("schaerer20", "Schaerer et al. 2020"),
    _relation("harikane20", "Harikane et al. 2020"),
    _relation("li16", "Li et al. 2016"),
    _relation("keating20", "Keating et al. 2020 (arXiv:2008.08087); Kamenetzky et al. 2016"),
    _relation("chung22", "Chung et al. 2022"),
    _relation("padmanabhan18", "Padmanabhan 2018"),
    _relation("padmanabhan19", "Padmanabhan 2019"),
    _relation("yang22", "Yang et al. 2022"),
    _star_formation("silva15", "Silva et al. 2015"),
    _star_formation("fonseca17", "Fonseca et al. 2017"),
    _star_formation("behroozi13", "Behroozi, Wechsler & Conroy 2013"),
    _star_formation("behroozi19", "Behroozi et al. 2019"),
    _star_formation("maniyar21", "Maniyar, Béthermin & Lagache 2021 (arXiv:2006.16329)"),
    _star_formation("sides", "Béthermin et al. 2017"),
    Reference("spectral shot power", "Keating et al. 2020 (arXiv:2008.08087)", _kinds("spectral_shot_power")),
    Reference("a covariance from simulations", "Sellentin & Heavens 2016", "likelihoods.*.n_simulations=*"),
    Reference("sampling", "emcee", "run compare"),
    Reference("posterior intervals and figures", "GetDist", "run compare forecast"),
    Reference(
        "HEALPix spectra",
        "Hivon et al. 2002; Nicola et al. (arXiv:2010.09717), for the covariance; healpy and HEALPix",
        "maps.*",
    ),
    Reference(
        "masked cubes and residual priors",
        "Van Cuyck et al. 2023, CONCERTO: Extracting the power spectrum of the [CII] emission line "
        "(arXiv:2306.01568)",
        f"calibrate cube.data* analysis.* {_kinds('masked_cii')}",
    ),
    Reference("arPLS", "Baek et al. 2015", "cleaning.method=arpls analysis.*"),
    Reference("POKER", "Ponthieu et al. 2011", "calibrate spectra.padding=* analysis.*"),
    Reference(
        "mock skies", "Béthermin et al. 2017 and 2022", f"{_MOCKS} spectra.padding=*", "transfer.injections=0"
    ),
    Reference("3D spectra of weighted cubes and galaxies", "Feldman, Kaiser & Peacock 1994", "power_3d.*"),
    Reference(
        "the transfer of 3D spectra, by injection",
        "Cunnington et al. 2023 (arXiv:2302.07034)",
        "power_3d.*",
        "transfer.injections=0 cleaning.method=none",
    ),
    Reference("the mock skies' [CII]", "De Looze et al. 2014", _MOCKS, "*cii.model=L18 *lines.CII.*"),
    Reference("the mock skies' [CII]", "Lagache et al. 2018", "*cii.model=L18"),
    Reference("Planck's bands", "Planck Collaboration 2013 IX", "*.bandpass=planck *=dataset:planck*"),
    _data("planck_sdss.csv", "Planck crossed with SDSS", "Chiang, Makiya & Ménard 2025 (arXiv:2504.05384)"),
    _data("planck2013_xxx", "the CIB's spectra", "Planck Collaboration 2013 XXX (arXiv:1309.0382)"),
    _data("odegard2019", "the CIB's mean levels", "Odegard et al. 2019 (arXiv:1904.11556)"),
    _data("planck2013_xviii", "the CIB crossed with lensing", "Planck Collaboration 2013 XVIII"),
    _data("kusiak2023", "the CIB crossed with unWISE", "Kusiak, Surrao & Hill 2023 (arXiv:2303.08121)"),
    _data("copss.csv", "COPSS II", "Keating et al. 2016 (arXiv:1605.03971)"),
    _data("mmime.csv", "mmIME", "Keating et al. 2020 (arXiv:2008.08087)"),
    _data("coldz.csv", "COLDz", "Riechers et al. 2019 (arXiv:1808.04371)"),
]


def references(command: str, configs: Iterable[Mapping[str, Any]]) -> list[Reference]:
    """Those that apply to `command` with any of `configs`, which are tables as TOML gives them."""
    stated = [[command, *_statements(config)] for config in configs]

    def fits(patterns: str, statements: list[str]) -> bool:
        return any(fnmatchcase(each, pattern) for pattern in patterns.split() for each in statements)

    return [
        reference
        for reference in REFERENCES
        if any(fits(reference.when, each) and not fits(reference.unless, each) for each in stated)
    ]


def _statements(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, Mapping) and value:
            yield from _statements(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value}"
    if "star_formation" not in table:
        for relation in RELATIONS.get(str(table.get("relation")), {}).values():
            if relation.of_sfr:
                yield f"{prefix}star_formation={relation.star_formation}"
