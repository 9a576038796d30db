"""Ranks sentences by their similarity to the question, and learns to: section 1.3."""

import io
import random
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn import functional
from tqdm import tqdm

from preprocess.embedder import encode, load_sentence_model
from preprocess.knowledge.sentences import mentions_answer
from preprocess.workers import Workers
from vlc_jax.config import settings
from vlc_jax.files import write_whole
from vlc_jax.vqa.questions import Question

OVERLAPPING, OTHER = 0.8, 0.2
STEPS_A_CHUNK = 100


class Pair(NamedTuple):
    question: str
    sentence: str
    similarity: float


def rank(model: Any, questions: Sequence[str], candidates: Sequence[list[str]]) -> list[list[str]]:
    texts = list(dict.fromkeys([*questions, *(one for some in candidates for one in some)]))
    vectors = functional.normalize(encode(model, texts))
    row = {text: at for at, text in enumerate(texts)}
    ranked = []
    for question, sentences in zip(questions, candidates, strict=True):
        similarity = vectors[[row[sentence] for sentence in sentences]] @ vectors[row[question]]
        ranked.append(
            [sentences[at] for at in similarity.argsort(descending=True, stable=True).tolist()]
        )
    return ranked


def training_pairs(examples: Iterable[tuple[Question, list[str]]], seed: int) -> list[Pair]:
    """For each question, as many sentences without an answer word as with one."""
    chance, pairs = random.Random(seed), []
    for question, sentences in examples:
        overlapping = [one for one in sentences if mentions_answer(one, question.answers)]
        others = [one for one in sentences if one not in overlapping]
        count = min(len(overlapping), len(others))
        for pool, similarity in ((overlapping, OVERLAPPING), (others, OTHER)):
            pairs += [Pair(question.text, one, similarity) for one in chance.sample(pool, count)]
    return pairs


def fine_tune(
    source: str,
    pairs: list[Pair],
    knowledge: settings.Knowledge,
    seed: int,
    workers: Workers,
    out: Path,
) -> None:
    """Saves the tuned model as `out`. After a kill it goes on from its last chunk of steps."""
    model = load_sentence_model(source, workers.device, torch.float32).train()
    optimizer = torch.optim.AdamW(model.parameters(), knowledge.selector_learning_rate, fused=True)
    partial, done = out.with_suffix(".partial"), 0
    if (partial / "state.pt").exists():
        state = torch.load(partial / "state.pt", workers.device, weights_only=True)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["steps"]

    def embed(texts: Sequence[str]) -> torch.Tensor:
        tokens = model.preprocess(list(texts))
        tokens = {
            key: x.to(workers.device) if torch.is_tensor(x) else x for key, x in tokens.items()
        }
        with torch.autocast(workers.device.type, torch.bfloat16, workers.dtype == torch.bfloat16):
            return model(tokens)["sentence_embedding"].float()

    chance, size = random.Random(seed), knowledge.selector_batch_size
    epochs = [chance.sample(pairs, len(pairs)) for _ in range(knowledge.selector_epochs)]
    batches = [epoch[at : at + size] for epoch in epochs for at in range(0, len(pairs), size)]
    for step in tqdm(range(done, len(batches)), "fine-tune selector", leave=False, mininterval=2):
        torch.manual_seed(seed * len(batches) + step)  # So that resuming draws the same dropout.
        questions, sentences, wanted = zip(*batches[step], strict=True)
        similarity = functional.cosine_similarity(embed(questions), embed(sentences))
        functional.mse_loss(similarity, similarity.new_tensor(wanted)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if (step + 1) % STEPS_A_CHUNK == 0:
            saved = io.BytesIO()
            torch.save(
                {
                    "model": model.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "steps": step + 1,
                },
                saved,
            )
            write_whole(partial / "state.pt", saved.getvalue())

    model.save(str(partial / "model"), create_model_card=False)
    (partial / "model").rename(out)
    shutil.rmtree(partial)
