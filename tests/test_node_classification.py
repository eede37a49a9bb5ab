import os
from pathlib import Path

import node_classification
import pytest


@pytest.mark.skipif("TORCHSPECTRAL_DATA" not in os.environ, reason="TORCHSPECTRAL_DATA is not set")
def test_a_learned_diffusion_classifies_cora():
    data = node_classification.Citations(Path(os.environ["TORCHSPECTRAL_DATA"], "cora.npz"))
    accuracy, layer = node_classification.train(data, node_classification.LAYERS["PPR, learned"], 0, 100)
    assert accuracy > 0.8 and abs(layer.teleport - 0.1) > 0.01
