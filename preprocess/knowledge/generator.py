"""Turns prompts into all their beams of text, with COMET or another BART or T5 checkpoint."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch
from transformers import (
    AddedToken,
    AutoConfig,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    GenerationConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import has_file

from preprocess.kernels import use_faster_kernels
from preprocess.knowledge.beam_search import Decoding, beam_search
from preprocess.knowledge.seq2seq import DECODERS
from preprocess.old_torch_files import as_zip
from vlc_jax.errors import InputError

MOST_PROMPT_TOKENS = 512

# Checkpoints store these beside their settings, but they have no bearing on the beams.
IRRELEVANT = {"_from_model_config", "transformers_version", "bos_token_id", "use_cache"}
# Features that the search lacks, each with the value that switches it off.
SWITCHED_OFF = {
    "do_sample": False,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
    "typical_p": 1.0,
    "num_beam_groups": 1,
    "diversity_penalty": 0.0,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1.0,
    "remove_invalid_values": False,
    "output_attentions": False,
    "output_hidden_states": False,
    "output_scores": False,
    "return_dict_in_generate": False,
}


class Generator:
    """Beam search over many prompts. `decoding` overrides the checkpoint's own settings."""

    def __init__(
        self,
        model: str,
        *,
        decoding: Mapping[str, Any],
        device: torch.device,
        dtype: torch.dtype,
        batch_size: int | None = None,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"The generator's batch_size must be at least 1, not {batch_size}.")
        config = AutoConfig.from_pretrained(model)
        kind = config.model_type
        if kind not in DECODERS:
            raise InputError(f"The generator must be a BART or T5 model, but {model} is {kind}.")

        self._batch_size = batch_size or _default_batch_size(device, config.d_model)
        self._device = device
        self._decoder = DECODERS[kind]
        self._tokenizer = _load_tokenizer(model)
        self._model = _load_model(model, dtype)
        self._decoding = effective_decoding(self._model, decoding)
        self.decoding: dict[str, Any] = msgspec.to_builtins(self._decoding)
        use_faster_kernels(self._model.to(device))

    def __call__(self, prompts: Sequence[str]) -> list[list[str]]:
        """Returns every beam of each prompt, best first."""
        tokens = {prompt: self._tokenize(prompt) for prompt in dict.fromkeys(prompts)}
        by_length = sorted(tokens, key=lambda prompt: len(tokens[prompt]))
        beams: dict[str, list[str]] = {}
        for start in range(0, len(by_length), self._batch_size):
            batch = by_length[start : start + self._batch_size]
            beams.update(zip(batch, self._generate([tokens[p] for p in batch]), strict=True))
        return [list(beams[prompt]) for prompt in prompts]

    def _tokenize(self, prompt: str) -> list[int]:
        text = self._decoding.prefix + prompt
        return self._tokenizer.encode(text, truncation=True, max_length=MOST_PROMPT_TOKENS)

    @torch.inference_mode()
    def _generate(self, prompts: list[list[int]]) -> list[list[str]]:
        batch = self._tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(self._device)
        decoder = self._decoder(self._model, batch["input_ids"], batch["attention_mask"])
        found = beam_search(decoder, len(prompts), self._decoding).tolist()
        return [[self._text(beam) for beam in beams] for beams in found]

    def _text(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        ).strip()


def _load_model(model: str, dtype: torch.dtype) -> Any:
    with contextlib.ExitStack() as stack:
        if (weights := Path(model, "pytorch_model.bin")).exists():
            model = str(stack.enter_context(as_zip(weights)).parent)
        return AutoModelForSeq2SeqLM.from_pretrained(
            model, dtype=dtype, weights_only=True, attn_implementation="eager"
        )


def _load_tokenizer(model: str) -> PreTrainedTokenizerBase:
    tokenizer = AutoTokenizer.from_pretrained(model, padding_side="right")
    added = [
        token.content for token in tokenizer.added_tokens_decoder.values() if not token.special
    ]
    # In the tokenizers that predate that file, an added token took the spaces on both its sides.
    # transformers 5 would give COMET a lone space before each relation, which it never trained on.
    if added and not has_file(model, "tokenizer.json"):
        tokenizer.add_tokens([AddedToken(token, lstrip=True, rstrip=True) for token in added])
    return tokenizer


def _default_batch_size(device: torch.device, model_width: int) -> int:
    """A CPU is fastest while the activations fit its cache, so narrower models take more."""
    if device.type != "cpu":
        return 256
    return 48 if model_width > 512 else 96


def effective_decoding(model: PreTrainedModel, overrides: Mapping[str, Any]) -> Decoding:
    """The checkpoint's generation config, then COMET's task settings, then the overrides."""
    settings = _in_one_unit(model.generation_config.to_diff_dict())
    # A config as old as COMET's names no version, and leaves out what transformers 4 filled in.
    if model.config.transformers_version is None:
        for name in ("decoder_start_token_id", "forced_eos_token_id"):
            settings.setdefault(name, getattr(model.config, name, None))
    # COMET was trained by a summarization script, which filed its settings under that task.
    # T5's entry really is for summaries, and would put "summarize: " before every prompt.
    if model.config.model_type == "bart":
        tasks = getattr(model.config, "task_specific_params", None) or {}
        settings |= _in_one_unit(tasks.get("summarization", {}))
    settings.pop("num_return_sequences", None)  # We always return all beams.
    settings |= _in_one_unit(overrides)

    harmless = SWITCHED_OFF | {"num_return_sequences": settings.get("num_beams", 1)}
    in_force = {
        name: value
        for name, value in settings.items()
        if name not in IRRELEVANT and not _is_off(name, value, harmless)
    }
    try:
        return msgspec.convert(in_force, Decoding)
    except msgspec.ValidationError as error:
        known = ", ".join(["max_length", "min_new_tokens", *Decoding.__struct_fields__])
        raise InputError(
            f"The generator cannot use its decoding settings: {error}. It supports {known}."
        ) from error


def _is_off(name: str, value: object, harmless: Mapping[str, object]) -> bool:
    """None resets a setting to its default, but does not excuse a misspelt name."""
    if value is None:
        return hasattr(GenerationConfig(), name) or name in Decoding.__struct_fields__
    return name in harmless and value == harmless[name]


def _in_one_unit(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Gives each length limit one name, so that either spelling overrides the other."""
    settings = dict(settings)
    # A length counts the decoder's start token. As in transformers, new tokens take precedence.
    if isinstance(settings.get("max_length"), int):
        from_length = settings.pop("max_length") - 1
        if settings.get("max_new_tokens") is None:
            settings["max_new_tokens"] = from_length
    if isinstance(settings.get("min_new_tokens"), int):
        settings["min_length"] = settings.pop("min_new_tokens") + 1
    return settings
