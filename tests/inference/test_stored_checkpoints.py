"""A checkpoint of each format opens whole, and goes on."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import faintline

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(("version", "sample"), [(1, "format1/run"), (2, "format2")])
def test_a_stored_checkpoint_is_resumed(tmp_path, version, sample):
    checkpoint = shutil.copy(STORED / sample / "checkpoint.npz", tmp_path)
    with np.load(checkpoint) as stored:
        assert stored["format"] == version
        positions = stored["positions"]
    analysis = faintline.load(STORED / "format1/run/resolved.toml")
    chain = analysis.sample(checkpoint, max_steps=200).chain
    assert np.array_equal(chain.positions[:64], positions)
    # The stored proposal still fits: most steps are accepted, and the samples keep their spread.
    assert (np.diff(chain.positions[64:, :, 0], axis=0) != 0).mean() > 0.6
    assert chain.positions[64:].std(axis=(0, 1)) == pytest.approx(positions.std(axis=(0, 1)), rel=0.25)
