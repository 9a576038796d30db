"""What can be known of the full-size steps on accelerators without having one."""

import json
import os
import subprocess
import sys

import pytest

from tests.training.jobs import ROOT

VIT_BASE = {
    "model_type": "vit",
    "num_hidden_layers": 12,
    "hidden_size": 768,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "image_size": 224,
    "patch_size": 32,
}
GRID = ["vision.features=grid", "vision.grid=7"]


def describe(*cases, **environment):
    command = [sys.executable, "-m", "tests.training.steps", json.dumps(cases)]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | environment))


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    vit = tmp_path_factory.mktemp("vit")
    (vit / "config.json").write_text(json.dumps(VIT_BASE))
    cases = {
        "vlc-bert": ("aokvqa", ["train.fsdp=8"], "export"),
        "attention": ("binary-attention", [f"model.vit={vit}", "model.freeze_vit=false"], "export"),
        "joint": ("binary-joint", GRID, "export"),
        "two layers": ("aokvqa", ["train.fsdp=8", "model.layers=2"], "compile"),
    }
    found = describe(*cases.values(), JAX_DISABLE_MOST_OPTIMIZATIONS="true")
    return dict(zip(cases, found, strict=True))


def sides(shape):
    """The compiler is free to transpose a weight, or to give it an axis of one."""
    return sorted(size for size in shape if size > 1)


def assert_only_weights_move(step):
    assert {kind for kind, _ in step["moved"]} >= {"all-gather", "all-reduce"}
    allowed = [[], *map(sides, step["weights"])]
    assert [(kind, shape) for kind, shape in step["moved"] if sides(shape) not in allowed] == []


@pytest.mark.parametrize("model", ["vlc-bert", "attention", "joint"])
def test_the_full_size_step_lowers_for_tpu_and_cuda(steps, model):
    assert (steps[model]["platforms"], steps[model]["devices"]) == (["tpu", "cuda"], 8)


def test_fsdp_on_eight_devices_cuts_the_state_on_each(steps):
    step = steps["vlc-bert"]
    assert step["state"] > 1.4e9
    assert step["state"] / step["state_a_device"] > 7.5


def test_no_activations_cross_devices(steps):
    assert_only_weights_move(steps["two layers"])


@pytest.mark.slow
def test_no_activations_cross_devices_in_other_layouts():
    for step in describe(
        ("aokvqa", ["train.fsdp=8"], "compile"),
        ("aokvqa", ["train.fsdp=4", "train.accumulation=2", "model.layers=2"], "compile"),
        ("binary-attention", ["train.fsdp=8", *GRID], "compile"),
    ):
        assert_only_weights_move(step)
