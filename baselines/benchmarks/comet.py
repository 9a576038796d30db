"""Beam search over COMET's 30 relations: ours, transformers' `generate`, and CTranslate2."""

import importlib.util
import tempfile
from functools import partial
from pathlib import Path

from baselines.timing import Benchmark, Side, Sides, fastest
from preprocess.knowledge.relations import RELATIONS, comet_prompt
from vlc_jax.cache import cache_folder

# COMET has this architecture, but is not on the Hub.
MODEL = "facebook/bart-large-cnn"
BEAMS = 5
NEW_TOKENS = 8
DECODING = {"num_beams": BEAMS, "max_new_tokens": NEW_TOKENS, "min_length": 0}
PHRASES = [
    "The purpose of the umbrella is with dog and chair",
    "The man is wearing a helmet because with motorcycle",
    "This type of sandwich was invented in with plate and cup",
]
PROMPTS = [comet_prompt(phrase, relation) for phrase in PHRASES for relation in RELATIONS]
BATCH_SIZES = (15, 30, 45, 90)


def ours(dtype: str) -> Side:
    import torch

    from preprocess.knowledge.generator import Generator

    device = torch.device(_device())
    generator = Generator(MODEL, decoding=DECODING, device=device, dtype=getattr(torch, dtype))
    return Side(partial(generator, PROMPTS))


def tuned(dtype: str) -> Side:
    """`generate` on prompts sorted by length, at its fastest batch size."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSeq2SeqLM.from_pretrained(MODEL, dtype=getattr(torch, dtype)).to(_device())
    model.generation_config.update(**DECODING, num_return_sequences=BEAMS, max_length=None)
    prompts = sorted(PROMPTS, key=lambda prompt: len(tokenizer.encode(prompt)))

    @torch.inference_mode()
    def generate(batch_size: int) -> list[str]:
        texts = []
        for start in range(0, len(prompts), batch_size):
            batch = tokenizer(
                prompts[start : start + batch_size], padding=True, return_tensors="pt"
            )
            beams = model.generate(**batch.to(model.device))
            texts += tokenizer.batch_decode(beams, skip_special_tokens=True)
        return texts

    # The largest batch warms up the allocator, so that no size pays for that in the sweep.
    generate(max(BATCH_SIZES))
    size = fastest(BATCH_SIZES, lambda size: partial(generate, size), rounds=1)
    return Side(partial(generate, size), f"batch {size}")


def ctranslate2(compute_type: str, _: str) -> Side:
    """At a precision of its own, since on a CPU it has no bfloat16."""
    import torch
    from ctranslate2 import Translator
    from transformers import AutoTokenizer, GenerationConfig

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    checkpoint = GenerationConfig.from_pretrained(MODEL)
    translator = Translator(
        str(_converted_model()),
        device=_device(),
        compute_type=compute_type,
        intra_threads=torch.get_num_threads(),
    )

    def tokens(prompt: str) -> list[str]:
        return tokenizer.convert_ids_to_tokens(tokenizer.encode(prompt))

    def text(beam: list[str]) -> str:
        return tokenizer.decode(tokenizer.convert_tokens_to_ids(beam), skip_special_tokens=True)

    def translate() -> list[str]:
        results = translator.translate_batch(
            [tokens(prompt) for prompt in PROMPTS],
            target_prefix=[[tokenizer.bos_token]] * len(PROMPTS),
            beam_size=BEAMS,
            num_hypotheses=BEAMS,
            max_decoding_length=NEW_TOKENS - 1,  # The checkpoint's last token is a forced EOS.
            length_penalty=checkpoint.length_penalty,
            no_repeat_ngram_size=checkpoint.no_repeat_ngram_size,
        )
        return [text(beam) for result in results for beam in result.hypotheses]

    return Side(translate)


def _converted_model() -> Path:
    from ctranslate2.converters import TransformersConverter

    folder = cache_folder() / "ctranslate2" / MODEL
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted conversion must not be taken for a finished one.
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            Path(TransformersConverter(MODEL).convert(f"{scratch}/model")).rename(folder)
    return folder


def _device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


SIDES: Sides = {"ours": ours, "tuned": tuned}
if importlib.util.find_spec("ctranslate2"):
    SIDES |= {f"ctranslate2-{kind}": partial(ctranslate2, kind) for kind in ("float32", "int8")}
BENCHMARKS = {"comet": Benchmark(SIDES, len(PHRASES), "question")}
