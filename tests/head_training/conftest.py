"""This folder must have no __init__.py, or it could shadow the package scripts/head_training."""

import numpy as np
import pytest
from head_training.objects import coil_cut_out, coil_family, generated_family
from head_training.scenes import SceneComposer
from head_training.textures import Design, smooth_noise


@pytest.fixture(scope="session")
def photos():
    noise = smooth_noise(200, 260, 12, np.random.default_rng(0))
    return [(128 + 50 * noise).clip(0, 255).astype(np.uint8)]


@pytest.fixture(scope="session")
def composer(toys, photos):
    """One family from a toy, which stands in for COIL-100, and two generated ones."""
    views = [coil_cut_out(view) for view in toys["green_pot"]]
    generated = [generated_family(Design([0, number], photos)) for number in range(2)]
    return SceneComposer([coil_family(views, np.random.default_rng(0)), *generated], 1, photos)
