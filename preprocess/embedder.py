"""Vectors for questions, inferences and answers."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from preprocess.context import Context
from preprocess.stage import Compute
from vlc_jax.errors import InputError

BATCH_SIZE = 64


def load_sentence_model(source: str, device: torch.device, dtype: torch.dtype) -> Any:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(source, device=str(device)).to(dtype)
    try:
        encode(model, [""])  # Models of other kinds load too, and fail only when used.
    except ValueError as error:
        raise InputError(f"'{source}' cannot embed sentences: {error}") from error
    return model


def encode(model: Any, texts: list[str]) -> torch.Tensor:
    vectors = model.encode(
        texts, batch_size=BATCH_SIZE, convert_to_tensor=True, show_progress_bar=False
    )
    return vectors.float().cpu()


class Embedder:
    def __init__(self, context: Context, name: str) -> None:
        self._workers, self._pooling = context.workers, context.config.text.pooling
        self._name, self._model = name, context.find(name, "text.embedder")
        settings = [self._model, self._pooling, context.workers.dtype_name]
        context.notes["dtype"] = context.workers.dtype_name
        self.stage = context.stage("embed", settings, self._load, chunk=2048)

    @property
    def width(self) -> int:
        return len(self.stage[""])

    def describe(self, name_of: Callable[[str], str]) -> str:
        return ("" if self._pooling == "sentence" else "pooler of ") + name_of(self._name)

    def run(self, texts: Iterable[str]) -> None:
        self.stage.run(["", *texts])

    def vectors(self, texts: Iterable[str]) -> np.ndarray:
        rows = [self.stage[text] for text in texts]
        return np.stack(rows) if rows else np.zeros((0, self.width), np.float16)

    def _load(self) -> Compute:
        source, device, dtype = self._model.source, self._workers.device, self._workers.dtype
        if self._pooling == "sentence":
            model = load_sentence_model(source, device, dtype)
            return lambda texts: list(encode(model, texts).half().numpy())

        from transformers import AutoModel, AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(source)
        bert = AutoModel.from_pretrained(source, dtype=dtype).to(device)

        @torch.inference_mode()
        def pool(texts: list[str]) -> torch.Tensor:
            tokens = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
            return bert(**tokens.to(device)).pooler_output.half().cpu()

        return lambda texts: [
            vector
            for at in range(0, len(texts), BATCH_SIZE)
            for vector in pool(texts[at : at + BATCH_SIZE]).numpy()
        ]
