"""Builders of tiny pretrained models, in the layouts that the real ones have."""

import string

from vlc_jax.records.schema import Widths

WORDS = "what is this the on left right made of used for where yes no there a an".split()  # noqa: SIM905
PIECES = [
    *("[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", "?"),
    *sorted({*string.ascii_lowercase, *WORDS}),
    *(f"##{letter}" for letter in string.ascii_lowercase),
]
WIDTHS = Widths(word_pieces=len(PIECES), features=32, embedding=48)


def write_tiny_bert(folder):
    import torch
    from transformers import BertConfig, BertForPreTraining, BertTokenizer

    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(PIECES),
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
    )
    BertForPreTraining(config).save_pretrained(folder)
    BertTokenizer(vocab={piece: at for at, piece in enumerate(PIECES)}).save_pretrained(folder)
    return folder
