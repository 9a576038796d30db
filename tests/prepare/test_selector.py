import json
import shutil

import msgspec
import pytest
import torch
import transformers
from torch.nn import functional

from preprocess.embedder import encode, load_sentence_model
from preprocess.knowledge import selector
from preprocess.workers import Workers
from vlc_jax.config import settings
from vlc_jax.errors import InputError
from vlc_jax.vqa.questions import Question

QUESTION = Question(1, "what is this", "image", ("x",))
SENTENCES = ["this is b", "this is x", "this is c", "made of x", "what is this"]
SCHEDULE = settings.Knowledge(
    selector_epochs=30, selector_batch_size=4, selector_learning_rate=3e-3
)


def tune(tiny_bert, out, schedule=SCHEDULE):
    pairs = [selector.Pair(QUESTION.text, one, 0.8 if "x" in one else 0.2) for one in SENTENCES]
    selector.fine_tune(str(tiny_bert), pairs, schedule, 0, Workers("float32"), out)
    return load_sentence_model(str(out), torch.device("cpu"), torch.float32)


def test_pairs_are_balanced():
    pairs = selector.training_pairs([(QUESTION, SENTENCES)], seed=0)
    assert (
        sorted(("x" in pair.sentence, pair.similarity) for pair in pairs)
        == [(False, 0.2)] * 2 + [(True, 0.8)] * 2
    )


def test_tuning_ranks_sentences_with_the_answer_higher(tiny_bert, tmp_path):
    untuned = load_sentence_model(str(tiny_bert), torch.device("cpu"), torch.float32)
    (before,) = selector.rank(untuned, [QUESTION.text], [SENTENCES[:4]])
    (after,) = selector.rank(tune(tiny_bert, tmp_path / "tuned"), [QUESTION.text], [SENTENCES[:4]])
    assert set(after[:2]) == {"this is x", "made of x"} != set(before[:2])


def test_ances_head_survives_tuning_and_bfloat16(tiny_bert, tmp_path):
    """ANCE's folder is from sentence-transformers 2: [CLS], a linear layer and a LayerNorm."""
    folder, width = shutil.copytree(tiny_bert, tmp_path / "ance"), 48
    torch.manual_seed(0)
    dense = {"linear.weight": torch.randn(width, width), "linear.bias": torch.randn(width)}
    norm = {"norm.weight": torch.randn(width), "norm.bias": torch.randn(width)}
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    linear = {"activation_function": "torch.nn.modules.linear.Identity"}
    head = {
        "Pooling": ({"word_embedding_dimension": width, **pooling}, None),
        "Dense": ({"in_features": width, "out_features": width, **linear}, dense),
        "LayerNorm": ({"dimension": width}, norm),
    }
    modules = [{"name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}]
    for at, (kind, (config, weights)) in enumerate(head.items(), 1):
        (part := folder / f"{at}_{kind}").mkdir()
        (part / "config.json").write_text(json.dumps(config))
        if weights:
            torch.save(weights, part / "pytorch_model.bin")
        modules.append(
            {"name": str(at), "path": part.name, "type": f"sentence_transformers.models.{kind}"}
        )
    (folder / "modules.json").write_text(json.dumps(modules))

    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        [QUESTION.text], return_tensors="pt"
    )
    first = transformers.AutoModel.from_pretrained(folder)(**tokens).last_hidden_state[:, 0]
    by_hand = functional.layer_norm(
        functional.linear(first, *dense.values()), (width,), *norm.values()
    )
    tune(folder, tmp_path / "tuned", settings.Knowledge(selector_learning_rate=0))
    for dtype, error in ((torch.float32, 1e-4), (torch.bfloat16, 0.1)):
        model = load_sentence_model(str(tmp_path / "tuned"), torch.device("cpu"), dtype)
        torch.testing.assert_close(encode(model, [QUESTION.text]), by_hand, rtol=0, atol=error)


def test_a_model_that_cannot_embed_sentences_is_named(tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "like-gpt2")
    transformers.AutoTokenizer.from_pretrained(folder, pad_token=None).save_pretrained(folder)
    with pytest.raises(InputError, match=r"like-gpt2' cannot embed sentences: .*padding token"):
        tune(folder, tmp_path / "tuned")
    assert not (tmp_path / "tuned").exists()


def test_interrupted_tuning_resumes_to_the_same_weights(tiny_bert, tmp_path, monkeypatch):
    schedule = msgspec.structs.replace(SCHEDULE, selector_epochs=4)
    monkeypatch.setattr(selector, "STEPS_A_CHUNK", 3)
    whole, steps, seed = tune(tiny_bert, tmp_path / "whole", schedule), [], torch.manual_seed

    def stop_once_at_step_4(step):
        steps.append(step)
        if steps == [0, 1, 2, 3, 4]:
            raise KeyboardInterrupt
        seed(step)

    monkeypatch.setattr(torch, "manual_seed", stop_once_at_step_4)
    with pytest.raises(KeyboardInterrupt):
        tune(tiny_bert, tmp_path / "resumed", schedule)
    resumed = tune(tiny_bert, tmp_path / "resumed", schedule)
    assert steps[5:] == [3, 4, 5, 6, 7]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
