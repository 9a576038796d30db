import json
import random

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from preprocess.knowledge import generator as generator_module
from preprocess.knowledge.beam_search import Decoding, beam_search, top_k
from preprocess.knowledge.generator import Generator
from preprocess.knowledge.seq2seq import DECODERS
from vlc_jax.errors import InputError

BOS, PAD, EOS = 0, 1, 2
WORDS = [f"w{number}" for number in range(36)]
RELATIONS = ["xWant", "AtLocation", "[GEN]"]
VOCABULARY = ["<s>", "<pad>", "</s>", "<unk>", *WORDS]
SPECIAL_IDS = {"bos_token_id": BOS, "pad_token_id": PAD, "eos_token_id": EOS}
BASE = {"num_beams": 5, "max_new_tokens": 8}
COMET_TASK = {"num_beams": 4, "max_length": 7, "length_penalty": 2.0, "prefix": "w1 w2 "}

_random = random.Random(0)
PROMPTS = [
    " ".join([*_random.choices(WORDS, k=_random.randint(1, 9)), RELATIONS[number % 2], "[GEN]"])
    for number in range(16)
]


def save_tokenizer(folder):
    words = Tokenizer(models.WordLevel({w: i for i, w in enumerate(VOCABULARY)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", EOS)])
    # Only padding and EOS are hidden in the text, so that the text shows every other token.
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="</s>"
    )
    tokenizer.add_tokens(RELATIONS)
    tokenizer.save_pretrained(folder)
    return len(tokenizer)


@torch.no_grad()
def tiny_bart(size):
    torch.manual_seed(0)
    stacks = {
        f"{stack}_{name}": value
        for stack in ("encoder", "decoder")
        for name, value in {"layers": 2, "attention_heads": 2, "ffn_dim": 32}.items()
    }
    config = transformers.BartConfig(vocab_size=size, d_model=16, init_std=0.4, **stacks)
    model = transformers.BartForConditionalGeneration(config)
    model.final_logits_bias[0, EOS] = 2.5
    return model


@torch.no_grad()
def tiny_t5(size, **variant):
    torch.manual_seed(0)
    sizes = {"vocab_size": size, "d_model": 16, "d_kv": 4, "d_ff": 32, "num_layers": 2}
    config = transformers.T5Config(
        num_heads=2, decoder_start_token_id=PAD, **sizes, **SPECIAL_IDS, **variant
    )
    config.task_specific_params = {"summarization": {"prefix": "w3 ", "min_length": 30}}
    model = transformers.T5ForConditionalGeneration(config)
    # T5 has no output bias. A direction that all embeddings share, and EOS most, acts as one.
    model.shared.weight[:, 0] = 4.0
    model.shared.weight[EOS, 0] = 14.0
    model.shared.weight *= 0.3
    return model


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("generators")
    builders = {
        "bart": tiny_bart,
        "t5": tiny_t5,
        "flan": lambda size: tiny_t5(
            size, feed_forward_proj="gated-gelu", tie_word_embeddings=False
        ),
    }
    for name, build in builders.items():
        build(save_tokenizer(root / name)).save_pretrained(root / name)

    # COMET predates safetensors and generation_config.json.
    comet = tiny_bart(save_tokenizer(root / "comet"))
    torch.save(comet.state_dict(), root / "comet/pytorch_model.bin")
    config = comet.config.to_diff_dict() | {
        "do_sample": False,
        "num_return_sequences": 1,
        "length_penalty": 0.5,
        "no_repeat_ngram_size": 2,
        "forced_bos_token_id": BOS,
        "task_specific_params": {"summarization": COMET_TASK},
    }
    (root / "comet/config.json").write_text(json.dumps(config))
    return root


def load(folder, dtype=torch.float32, **decoding):
    return Generator(
        str(folder), decoding=decoding, device=torch.device("cpu"), dtype=dtype, batch_size=9
    )


def generate(folder, prompts, **decoding):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    width = decoding["num_beams"]
    inputs = tokenizer(prompts, padding=True, return_tensors="pt", return_token_type_ids=False)
    tokens = model.generate(**inputs, **decoding, num_return_sequences=width)
    texts = tokenizer.batch_decode(
        tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    return [[t.strip() for t in texts[i : i + width]] for i in range(0, len(texts), width)]


@pytest.mark.parametrize("length_penalty", [-1.0, 0.0, 1.0, 2.0])
@pytest.mark.parametrize("early_stopping", [True, False, "never"])
@pytest.mark.parametrize("model", ["bart", "flan"])
def test_beams_equal_generate(folders, model, early_stopping, length_penalty):
    decoding = BASE | {"early_stopping": early_stopping, "length_penalty": length_penalty}
    expected = generate(folders / model, PROMPTS, **decoding)
    assert load(folders / model, **decoding)(PROMPTS) == expected


@pytest.mark.parametrize(
    "setting",
    [
        {"min_length": 5},
        {"min_new_tokens": 3},
        {"no_repeat_ngram_size": 1},
        {"no_repeat_ngram_size": 3},
        {"repetition_penalty": 1.5},
        {"bad_words_ids": [[token] for token in range(4, 20)]},
        {"forced_bos_token_id": 7},
        {"forced_eos_token_id": None, "max_new_tokens": 3},
        {"forced_bos_token_id": 7, "forced_eos_token_id": EOS, "max_new_tokens": 3},
        {"decoder_start_token_id": 9},
        {"num_beams": 2},
    ],
    ids="+".join,
)
@pytest.mark.parametrize("model", ["bart", "t5"])
def test_each_setting_acts_as_in_generate(folders, model, setting):
    decoding = BASE | setting
    expected = generate(folders / model, PROMPTS, **decoding)
    assert load(folders / model, **decoding)(PROMPTS) == expected


@pytest.mark.parametrize("model", ["bart", "flan"])
def test_tiny_models_end_early_enough_to_tell_the_stopping_rules_apart(folders, model):
    first, second, third = (
        load(folders / model, **BASE, early_stopping=rule)(PROMPTS)
        for rule in (True, False, "never")
    )
    assert first != second != third
    assert len({len(beam.split()) for beams in first for beam in beams}) > 3


def test_comet_folder_layers_its_settings(folders):
    generator = load(folders / "comet", num_beams=5)
    expected = {"num_beams": 5, "max_new_tokens": 6, "length_penalty": 2.0}
    expected |= {"no_repeat_ngram_size": 2, "forced_bos_token_id": BOS}
    assert json.loads(json.dumps(generator.decoding)).items() >= expected.items()
    prefixed = [COMET_TASK["prefix"] + prompt for prompt in PROMPTS]
    assert generator(PROMPTS) == generate(folders / "comet", prefixed, **expected)


def test_a_folder_from_transformers_3_is_read_as_that_version_read_it(tmp_path):
    pieces = [*VOCABULARY[:4], *sorted(pre_tokenizers.ByteLevel.alphabet()), "<mask>"]
    added = {"AtLocation": len(pieces) + 1, "xWant": len(pieces)}
    model = tiny_bart(len(pieces) + len(added))
    config = model.config.to_diff_dict() | {"prefix": " ", "extra_pos_embeddings": 2}
    for later in ("transformers_version", "forced_eos_token_id", "decoder_start_token_id"):
        del config[later]
    vocabulary = {piece: at for at, piece in enumerate(pieces)}
    for name, content in {"config": config, "vocab": vocabulary, "added_tokens": added}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    (tmp_path / "merges.txt").write_text("#version: 0.2\n")
    weights = {name: x for name, x in model.state_dict().items() if name != "lm_head.weight"}
    torch.save(weights, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=False)

    generator = load(tmp_path, **BASE)
    a, space, b = (vocabulary[piece] for piece in "a\u0120b")
    for relation, token in added.items():
        assert generator._tokenize(f"a b {relation} a") == [BOS, a, space, b, token, a, EOS]
    built_in = {"decoder_start_token_id": EOS, "forced_eos_token_id": EOS}
    assert generator.decoding.items() >= built_in.items()
    assert len(generator(["a xWant [GEN]"])[0]) == 5


@pytest.mark.parametrize("kind", DECODERS)
@torch.inference_mode()
def test_the_search_makes_every_tensor_on_the_models_device(folders, kind):
    """As on a GPU, the default device is not the model's."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folders / kind)
    prompts = torch.tensor([[5, 6, EOS], [7, EOS, PAD]])
    rules = {"min_length": 3, "no_repeat_ngram_size": 2, "forced_bos_token_id": BOS}
    decoding = Decoding(
        decoder_start_token_id=EOS, eos_token_id=EOS, pad_token_id=PAD, **BASE, **rules
    )

    def search():
        return beam_search(DECODERS[kind](model, prompts, prompts != PAD), 2, decoding)

    expected = search()
    with torch.device("meta"):
        assert search().tolist() == expected.tolist()


def test_stored_settings_can_be_passed_back(folders):
    stored = load(folders / "comet", num_beams=5, max_new_tokens=9).decoding
    assert stored["max_new_tokens"] == 9
    assert load(folders / "comet", **stored).decoding == stored


def test_repeated_prompts_are_searched_once(folders, monkeypatch):
    searched = []
    search = generator_module.beam_search

    def counting(decoder, prompts, decoding):
        searched.append(prompts)
        return search(decoder, prompts, decoding)

    monkeypatch.setattr(generator_module, "beam_search", counting)
    generator = load(folders / "bart", **BASE)
    beams = generator(PROMPTS * 2)
    assert sum(searched) == len(set(PROMPTS))
    assert beams == generator(PROMPTS) * 2
    assert generator([]) == []


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("model", ["bart", "flan"])
def test_half_precision_mostly_agrees(folders, model, dtype):
    exact, rounded = (load(folders / model, d, **BASE)(PROMPTS) for d in (torch.float32, dtype))
    assert sum(a[0] in b for a, b in zip(exact, rounded, strict=True)) > 0.7 * len(PROMPTS)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("num_beems", 5),
        ("num_beems", None),
        ("do_sample", True),
        ("num_beam_groups", 5),
        ("num_return_sequences", 2),
        ("early_stopping", "always"),
        ("max_new_tokens", 1),
        ("max_length", "long"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(folders, name, value):
    with pytest.raises(InputError, match=rf"settings: [^.]*\.?{name}"):
        load(folders / "bart", **BASE | {name: value})


def test_other_architectures_are_refused(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="BART or T5"):
        load(tmp_path, **BASE)


def test_a_missing_model_is_an_os_error(tmp_path):
    with pytest.raises(OSError):
        load(tmp_path / "missing", **BASE)


@pytest.mark.parametrize("size", [100, 32128, 50264])
def test_top_k_equals_torch(size):
    scores = torch.randn(4, size, generator=torch.Generator().manual_seed(0))
    scores[0, -3:] += 9  # In the columns that fill no block.
    scores[1, :20] += 9  # All in one block.
    torch.testing.assert_close(top_k(scores, 10), tuple(scores.topk(10)), rtol=0, atol=0)
