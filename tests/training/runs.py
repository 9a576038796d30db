"""Reading back what a run left in its folder."""

import jax
import numpy as np
from etils import epath

from vlc_jax.mesh import Devices
from vlc_jax.run import Run, read_metrics
from vlc_jax.training.checkpoints import Checkpoints
from vlc_jax.training.evaluation import load_model

STOPPED = 143


def sets(*settings):
    return [word for setting in settings for word in ("--set", setting)]


def column(run, name):
    return [line[name] for line in read_metrics(epath.Path(run)) if name in line]


def progress(run):
    return Checkpoints(epath.Path(run)).progress()


def weights(run):
    return jax.device_get(load_model(Run(run), Devices())[1])


def assert_identical(run, reference):
    for name in ("step", "loss", "accuracy"):
        assert column(run, name) == column(reference, name)
    np.testing.assert_equal(weights(run), weights(reference))
