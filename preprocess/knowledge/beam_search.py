"""The beam search of transformers' `generate`, without the work that cannot change its result."""

from typing import Annotated, Literal, NamedTuple

import msgspec
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from transformers import (
    LogitsProcessorList,
    MinLengthLogitsProcessor,
    NoBadWordsLogitsProcessor,
    RepetitionPenaltyLogitsProcessor,
)

from preprocess.knowledge.seq2seq import Decoder

Natural = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]

TOP_K_BLOCK = 128


class Decoding(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings that we honour. Names, meanings and defaults are those of transformers."""

    decoder_start_token_id: Natural
    eos_token_id: Natural
    pad_token_id: Natural
    forced_bos_token_id: Natural | None = None
    forced_eos_token_id: Natural | None = None
    num_beams: Positive = 1
    max_new_tokens: Positive = 20
    min_length: Natural = 0
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    no_repeat_ngram_size: Natural = 0
    repetition_penalty: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    bad_words_ids: list[list[Natural]] | None = None
    prefix: str = ""

    def __post_init__(self) -> None:
        forced = sum(t is not None for t in (self.forced_bos_token_id, self.forced_eos_token_id))
        if self.max_new_tokens <= forced:
            raise ValueError(f"max_new_tokens must be more than the {forced} forced tokens")


class Beams(NamedTuple):
    """Hypotheses for each prompt, best first. A score of -inf marks an empty place."""

    tokens: Int[Tensor, "prompts beams length"]
    scores: Float[Tensor, "prompts beams"]

    def take(self, beams: Int[Tensor, "prompts taken"]) -> Beams:
        tokens = self.tokens.take_along_dim(beams[..., None], dim=1)
        return Beams(tokens, self.scores.gather(1, beams))

    def select(self, prompts: Int[Tensor, " kept"]) -> Beams:
        return Beams(self.tokens[prompts], self.scores[prompts])

    def followed_by(self, token: int) -> Beams:
        return Beams(torch.nn.functional.pad(self.tokens, (0, 1), value=token), self.scores)


def beam_search(
    decoder: Decoder, prompts: int, decoding: Decoding
) -> Int[Tensor, "prompts beams length"]:
    """Returns every beam of the decoder's prompts, best first, padded to the greatest length."""
    width, last_step, device = decoding.num_beams, decoding.max_new_tokens, decoder.device
    results = torch.full((prompts, width, last_step + 1), decoding.pad_token_id, device=device)
    open_prompts = torch.arange(prompts, device=device)
    finished = Beams(results.clone(), torch.full((prompts, width), -torch.inf, device=device))
    running = Beams(
        torch.full((prompts, 1, 1), decoding.decoder_start_token_id, device=device),
        torch.zeros(prompts, 1, device=device),
    )

    for step in range(1, last_step + 1):
        if step == 1 and decoding.forced_bos_token_id is not None:
            decoder.step(running.tokens[..., -1])
            running = running.followed_by(decoding.forced_bos_token_id)
            continue
        if step == last_step and decoding.forced_eos_token_id is not None:
            # A forced token costs nothing, so the model has no say in this step.
            candidates = running.followed_by(decoding.forced_eos_token_id)
        else:
            candidates, parents = _best_continuations(decoder, running, decoding)

        ends = (candidates.tokens[..., -1] == decoding.eos_token_id) | (step == last_step)
        finished = _with_endings(finished, candidates, ends, decoding)
        results[open_prompts] = finished.tokens
        if step == last_step:
            break

        survivors = candidates.scores.masked_fill(ends, -torch.inf).topk(width).indices
        running = candidates.take(survivors)
        decoder.branch(parents.gather(1, survivors))

        # The loop's one wait for an accelerator.
        kept = _can_improve(finished, running, step, decoding).nonzero()[:, 0]
        if len(kept) == 0:
            break
        if len(kept) < len(open_prompts):
            open_prompts = open_prompts[kept]
            running, finished = running.select(kept), finished.select(kept)
            decoder.keep(kept)
    return results


def _best_continuations(
    decoder: Decoder, running: Beams, decoding: Decoding
) -> tuple[Beams, Int[Tensor, "prompts candidates"]]:
    """Returns the best one-token continuations, and the beam that each one continues."""
    # Each beam can end in only one way, so twice the width leaves enough that go on.
    count = 2 * decoding.num_beams
    history = running.tokens.flatten(0, 1)
    logits = decoder.logits(decoder.step(running.tokens[..., -1])).flatten(0, 1)
    log_probs = logits.log_softmax(dim=-1, dtype=torch.float32)
    log_probs = _constraints(decoding, history)(history, log_probs)
    _forbid_repeats(log_probs, history, decoding.no_repeat_ngram_size)

    # A prompt's best continuations are among the best of each of its beams.
    gains, tokens = top_k(log_probs, count)
    by_prompt = len(running.scores), -1
    scores, best = (running.scores.reshape(-1, 1) + gains).view(by_prompt).topk(count)
    parents = best // count
    new_tokens = tokens.view(by_prompt).gather(1, best)[..., None]
    return Beams(torch.cat([running.take(parents).tokens, new_tokens], dim=2), scores), parents


def _constraints(decoding: Decoding, history: Int[Tensor, "beams length"]) -> LogitsProcessorList:
    """Only the processors that can act at this length, since each one copies all the scores."""
    processors = LogitsProcessorList()
    if decoding.repetition_penalty != 1:
        processors.append(RepetitionPenaltyLogitsProcessor(decoding.repetition_penalty))
    if decoding.bad_words_ids:
        processors.append(NoBadWordsLogitsProcessor(decoding.bad_words_ids, decoding.eos_token_id))
    if history.shape[1] < decoding.min_length:
        processors.append(
            MinLengthLogitsProcessor(decoding.min_length, decoding.eos_token_id, history.device)
        )
    return processors


def _forbid_repeats(
    log_probs: Float[Tensor, "beams vocabulary"], history: Int[Tensor, "beams length"], size: int
) -> None:
    """Rules out repeated n-grams in place. transformers' processor would copy all the scores."""
    if not 0 < size <= history.shape[1]:
        return
    seen = history.unfold(1, size, 1)
    would_repeat = (seen[:, :, :-1] == seen[:, -1:, 1:]).all(dim=2)
    log_probs.scatter_add_(1, seen[:, :, -1], torch.where(would_repeat, -torch.inf, 0.0))


def top_k(
    scores: Float[Tensor, "rows vocabulary"], k: int
) -> tuple[Float[Tensor, "rows k"], Int[Tensor, "rows k"]]:
    """`scores.topk(k)`, looking only in the k blocks with the highest maxima: `amax` is cheap."""
    rows, size = scores.shape
    blocks = size // TOP_K_BLOCK
    if blocks <= k:
        return scores.topk(k)
    columns = torch.arange(size, device=scores.device)
    blocked, rest = columns.tensor_split([blocks * TOP_K_BLOCK])
    best_blocks = scores.unfold(1, TOP_K_BLOCK, TOP_K_BLOCK).amax(dim=2).topk(k).indices
    shortlist = blocked.view(blocks, -1)[best_blocks].flatten(1)
    shortlist = torch.cat([shortlist, rest.expand(rows, -1)], dim=1)
    values, places = scores.gather(1, shortlist).topk(k)
    return values, shortlist.gather(1, places)


def _with_endings(
    finished: Beams, candidates: Beams, ends: Bool[Tensor, "prompts candidates"], decoding: Decoding
) -> Beams:
    """Merges the candidates that end here into the finished beams, and keeps the best."""
    width, length = decoding.num_beams, candidates.tokens.shape[2]
    scores = candidates.scores / (length - 1) ** decoding.length_penalty
    scores = scores.masked_fill(~ends, -torch.inf)
    tokens = torch.nn.functional.pad(
        candidates.tokens, (0, finished.tokens.shape[2] - length), value=decoding.pad_token_id
    )
    # Candidates beyond the beam's width are only spares, and may not finish.
    merged = Beams(
        torch.cat([finished.tokens, tokens[:, :width]], dim=1),
        torch.cat([finished.scores, scores[:, :width]], dim=1),
    )
    return merged.take(merged.scores.topk(width).indices)


def _can_improve(
    finished: Beams, running: Beams, step: int, decoding: Decoding
) -> Bool[Tensor, " prompts"]:
    worst_finished = finished.scores[:, -1]
    if decoding.early_stopping is True:
        return worst_finished.isneginf()
    longer_is_better = decoding.early_stopping == "never" and decoding.length_penalty > 0
    best_length = decoding.max_new_tokens if longer_is_better else step
    return running.scores[:, 0] / best_length**decoding.length_penalty > worst_finished
