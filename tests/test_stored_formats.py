"""What a release stored must open in every later one. Never remake these fixtures: add a folder for each version."""

import shutil

import numpy as np
import pytest
from commands import ROOT
from runs import generate, lines, logged, train

VERSION_1 = ROOT / "tests" / "fixtures" / "v1"
ITS_NETWORK = "--model-dim 16 --ffn-dim 16 --attention-heads 2 --conv-blocks 1 --ctc-weight 0.3 --dropout 0"


@pytest.mark.parametrize("model", ["checkpoint_last.pt", "model"])
def test_version_1_translates_as_it_did(model):
    now, then = generate(VERSION_1 / "data", VERSION_1 / model), (VERSION_1 / "generated.txt").read_text()
    assert len(lines(then, "H")) == 3 and all(lines(now, kind) == lines(then, kind) for kind in "TH")
    scores = (np.array(" ".join(lines(output, "P")).split(), float) for output in (now, then))
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_version_1_resumes(tmp_path):
    shutil.copy(VERSION_1 / "checkpoint_last.pt", tmp_path)
    epoch = logged(train(VERSION_1 / "data", tmp_path, f"{ITS_NETWORK} --max-update 201").stdout, "train")[-1]
    assert epoch["num_updates"] == 201 and epoch["nll_loss"] < 1.5
