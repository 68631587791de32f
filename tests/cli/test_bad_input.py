"""Bad input gives one message that names the file, the place and the cause, and exit status 2."""

from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, edited_config

import faintline

T_D = "T_d = { min = 10, max = 60, start = 27.2 }"
QSO = 'nz = { form = "gaussian", z_mean = 2.4, z_sigma = 0.35, z_min = 2.0, z_max = 3.2 }'
CROSS = 'kind = "bandpowers"'
CONFIG_FAULTS = [
    ("[sampler]", "[samplr]", "unknown key 'samplr'; did you mean 'sampler'?"),
    ("nu_GHz = 353", "nu_ghz = 353", "fields.p353: unknown key 'nu_ghz'; did you mean 'nu_GHz'?"),
    ("nu_GHz = 353\n", "", "fields.p353: the key 'nu_GHz' is missing"),
    ("nu_GHz = 353", 'nu_GHz = "353"', "fields.p353.nu_GHz: should be a valid number"),
    ("nu_GHz = 353", "nu_GHz = 350", "fields.p353: Planck HFI has no 350 GHz band"),
    ('"planck"', "{ width = 1 }", "fields.p353.bandpass: unknown key 'width'; did you mean 'width_GHz'?"),
    ('"planck"', '"dataset:planck_hfi"', "did you mean 'planck_hfi_bandpasses'?"),
    ('bandpass = "planck"', "", "field 'p353': a band with no width cannot hold the CII line"),
    ('"galaxies"', '"galaxy"', "fields.qso: unknown kind 'galaxy'; did you mean 'galaxies'?"),
    ('form = "gaussian"', 'form = "gauss"', "fields.qso.nz: unknown form 'gauss'; did you mean 'gaussian'?"),
    (QSO, 'nz = "qso.csv"', "fields.qso: qso.csv: no such file"),
    ("z_min = 2.0", "z_min = 4.0", "fields.qso: n(z) needs a range of redshifts"),
    ("[fields.lrg]", "[fields.lrgs]", "unknown field 'lrg'; did you mean 'lrgs'?"),
    ("fields = [", "# fields = [", "planck_boss_synthetic.csv: unknown field 'hi'"),
    ('"lrg"]', '"lgr"]', "has no field 'lgr'; did you mean 'lrg'?"),
    (
        "synthetic_mean.csv",
        "synthetic_means.csv",
        "no such file; did you mean 'planck_boss_synthetic_mean.csv'?",
    ),
    (CROSS, CROSS + '\nunit = "mJy/sr"', "likelihoods.cross: unknown unit 'mJy/sr'"),
    (
        CROSS,
        CROSS + "\nell_range = [2000, 3000]",
        "likelihoods.cross: ell_range: the selection leaves no rows",
    ),
    (CROSS, CROSS + "\nn_simulations = 40", "54 rows needs more than n_simulations = 40"),
    (CROSS, CROSS + '\nshot_noise = { "p545 x p545" = 1 }', "the data have no spectrum p545 x p545"),
    (CROSS, CROSS + '\nshot_noise = { "p545 x qso" = "sn" }', "the parameter 'sn' is not defined"),
    ("[likelihoods.mean]", '[likelihoods."../mean"]', "the name goes into file names"),
    ("beta = 1.5", "beta = 1.5\nbeta = 1.6", "not valid TOML"),
    ("beta = 1.5", "betta = 1.5", "parameters.betta: nothing uses this parameter; did you mean 'beta'?"),
    ("beta = 1.5", "beta = nan", "parameters.beta: should be a finite number"),
    ("beta = 1.5", 'beta = "1 + 0.5"', "parameters.beta: should be a valid number"),
    ("beta = 1.5", "cal_545 = { mean = 1, sigma = 0.1 }", "parameters.cal_545: nothing uses this parameter"),
    ("beta = 1.5", "log10_M_eff_CO = { min = 11, max = 13 }", "log10_M_eff_CO: it is free, but nothing"),
    ("beta = 1.5", "r_CII = 0.01", "A_CII and r_CII both"),
    ("beta = 1.5", "z_turn = 2", "z_turn and delta_turn go together"),
    ("beta = 1.5", "sigma_M = { min = 0, max = 0.01 }", "the mass integral cannot reach 0.30% at sigma_M = "),
    (
        "b_qso = {",
        "b_quasar = {",
        "fields.qso: the parameter 'b_qso' is not defined; did you mean 'b_quasar'?",
    ),
    (T_D, "T_d = { min = 60, max = 10 }", "parameters.T_d: min = 60 must be below max = 10"),
    (T_D, "T_d = { min = 10 }", "parameters.T_d: give min and max"),
    (T_D, "T_d = { min = -20, max = 60 }", "the model's dust component is NaN or infinite at T_d = -"),
    ("m_nu = 0.0", "h = 67.7", "cosmology: h = 67.7 is outside"),
    ("ess = 10000", "ess = 10000000000", "sampler: ess must be between"),
]


def refused(command, *arguments):
    status, output, log = command(*arguments)
    (message,) = [line for line in log.splitlines() if line != "Building the model"]
    assert (status, output, message[:7]) == (2, "", "error: ")
    assert not Path("chains").exists()
    return message


@pytest.mark.parametrize(("old", "new", "cause"), CONFIG_FAULTS, ids=[fault[2] for fault in CONFIG_FAULTS])
def test_a_fault_in_the_config(command, old, new, cause):
    message = refused(command, "run", edited_config("planck_boss", Path(), (old, new)))
    assert message.startswith("error: planck_boss.toml: ")
    assert cause in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda matrix: matrix[1:, 1:], "is 79 x 79, but the data have 80 rows"),
        (np.triu, "not symmetric"),
        (lambda matrix: 3 * matrix - 2 * np.diag(np.diag(matrix)), "not positive definite"),
    ],
)
def test_a_fault_in_the_covariance(command, change, cause):
    config, path = edited_config("planck_sdss", Path()), "data/planck_sdss_covariance.txt"
    np.savetxt(path, change(np.loadtxt(path)))
    assert f"likelihoods.sdss: {path}: the covariance {cause}" in refused(command, "run", config).replace(
        "is not", "not"
    )


def test_an_empty_cell_a_duplicate_row_and_a_missing_config(command):
    config, table = edited_config("planck_sdss", Path()), Path("data/planck_sdss.csv")
    text = table.read_text()
    table.write_text(text.replace(",0.0017744529,", ",,"))
    assert f"{table}, line 22: the cell in column 'value' is empty" in refused(command, "run", config)
    table.write_text(text + text.splitlines()[-1])
    assert f"{table}: duplicate row: data rows 80 and 81" in refused(command, "run", config)
    assert "nothing.toml: no such file" in refused(command, "run", "nothing.toml")


def test_field_names_in_a_table_can_differ_in_case(tmp_path):
    config, table = edited_config("planck_sdss", tmp_path), tmp_path / "data/planck_sdss.csv"
    clean = faintline.load(config)
    table.write_text(table.read_text().replace("p545", "P545", 3))
    assert faintline.load(config).log_prob(clean.prior.start) == clean.log_prob(clean.prior.start)


def test_a_gaussian_prior_stops_where_the_model_has_no_meaning(tmp_path):
    analysis = faintline.load(edited_config("planck_boss", tmp_path, (T_D, "T_d = { mean = 25, sigma = 8 }")))
    assert np.isfinite(analysis.log_prob(analysis.prior_transform([1e-5, 0.5, 0.5, 0.5, 0.5, 0.5])))


@pytest.mark.parametrize(
    ("name", "config", "right"),
    [
        ("run", "planck_sdss_variants", "compare"),
        ("run", "forecast_tim", "forecast"),
        ("run", "planck_boss_maps", "mock"),
        ("simulate", "concerto_calibration", "calibrate"),
        ("calibrate", "planck_sdss", "run"),
    ],
)
def test_a_config_for_another_command_names_it(command, name, config, right):
    status, _, message = command(name, CONFIGS / f"{config}.toml")
    assert (status, f"`faintline {right}`" in " ".join(message.split())) == (2, True)


def test_a_bound_of_1e_3_is_a_number_and_a_repeated_key_an_error(command):
    config = edited_config("planck_boss", Path(), ("A_tSZ = { min = -5,", "A_tSZ = { min = 1e-3,"))
    assert faintline.load(config).priors["A_tSZ"].min == 0.001
    config.write_text(config.read_text().replace(T_D, f"{T_D}\nT_d = 20"))
    status, _, message = command("run", config)
    assert (status, "Cannot overwrite a value" in " ".join(message.split())) == (2, True)
