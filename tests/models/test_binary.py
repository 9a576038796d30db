import jax
import numpy as np
import pytest
import torch
from PIL import Image
from transformers import ViTModel

from baselines import binary as transcription
from baselines.workload import random_weights
from tests.tiny import write_tiny_vit
from vlc_jax.config import settings
from vlc_jax.models.base import Blueprint
from vlc_jax.models.binary import BinaryVqa, Pair, view
from vlc_jax.models.vit import Encoded, ViT
from vlc_jax.weights.pretrained import read_vit, vit_sizes

EXACT = {"dtype": "float32", "dropout": 0.0, "width": 32, "hidden_width": 16}


def their_name(name):
    name = name.removeprefix("combine.").replace(".kernel", ".weight").replace(".scale", ".weight")
    return "key.weight" if name == "key" else name


@pytest.mark.parametrize(
    ("config", "plain"),
    [
        (settings.BinaryJoint(**EXACT), transcription.JointEmbedding),
        (settings.BinaryAttention(**EXACT), transcription.PatchAttention),
        (settings.BinaryAttention(**EXACT, heads=4), transcription.PatchAttention),
        (settings.BinaryAttention(**EXACT), transcription.ShortcutAttention),
    ],
)
def test_heads_match_the_equations_in_outputs_and_gradients(config, plain):
    random = np.random.default_rng(0)
    patches, question = (
        random.standard_normal((5, 49, 24), "f"),
        random.standard_normal((5, 20), "f"),
    )
    labels = np.float32([0, 1, 1, 0, 1])
    blueprint = Blueprint(lambda rngs: BinaryVqa(config, 24, 20, None, rngs))
    weights = {
        name: 20 * value if value.ndim == 2 else value
        for name, value in random_weights(blueprint).items()
    }

    def loss(weights):
        model = blueprint.bind(weights)
        output = model(Pair(view(config, Encoded(patches, patches[:, 0])), question))
        return model.losses(output, {"answer": labels})["answer"].mean(), output.logits

    gradients, logits = jax.jit(jax.grad(loss, has_aux=True))(weights)

    model = plain(config, 24, 20)
    model.load_state_dict(
        {their_name(name): torch.tensor(value.T) for name, value in weights.items()}
    )
    image = torch.tensor(patches)
    image = (
        image[:, 0]
        if plain is transcription.JointEmbedding
        else transcription.normalize_channels(image)
    )
    expected = model(image, torch.tensor(question))
    torch.nn.functional.binary_cross_entropy_with_logits(expected, torch.tensor(labels)).backward()
    np.testing.assert_allclose(logits[:, 1], expected.detach(), atol=1e-4)
    for name, gradient in gradients.items():
        theirs = model.get_parameter(their_name(name)).grad.numpy().T
        assert np.linalg.norm(gradient - theirs) < 1e-4 * np.linalg.norm(theirs), name


def test_a_fine_grid_is_averaged_down_in_blocks():
    rows = np.float32(np.repeat([1, 1, 3, 5], 4)).reshape(1, 16, 1)
    seen = view(settings.BinaryAttention(dtype="float32", grid=2), Encoded(rows, None))
    np.testing.assert_allclose(seen.ravel(), np.array([1, 1, 4, 4]) / 34**0.5, rtol=1e-6)


def largest_vit_difference(name, pixels):
    sizes = vit_sizes(name)
    blueprint = Blueprint(lambda rngs: ViT(sizes, "float32", rngs))
    weights = read_vit(name, sizes.layers, blueprint.shapes)
    ours = jax.jit(lambda weights: blueprint.bind(weights)(pixels))(weights)
    with torch.no_grad():
        theirs = ViTModel.from_pretrained(name)(
            torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1
        )
    pairs = (ours.patches, theirs.last_hidden_state[:, 1:]), (ours.pooled, theirs.pooler_output)
    return max(abs(mine - other.numpy()).max() for mine, other in pairs)


PIXELS = np.array(Image.effect_mandelbrot((224, 224), (-2, -1.5, 1, 1.5), 40).convert("RGB"))[None]
PIXELS[..., 1] = np.arange(224)


@pytest.mark.parametrize("patch", [16, 32])
def test_vit_matches_transformers(tmp_path, patch):
    assert largest_vit_difference(write_tiny_vit(tmp_path, patch), PIXELS) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("patch", [16, 32])
def test_vit_matches_transformers_on_the_real_weights(patch):
    assert largest_vit_difference(f"google/vit-base-patch{patch}-224-in21k", PIXELS) < 1e-4
