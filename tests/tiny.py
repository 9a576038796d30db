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


def write_tiny_pipeline(folder, bert):
    """A detector, a backbone and a COMET. Returns the settings that choose them."""
    import torch
    import transformers

    torch.manual_seed(0)
    resnet = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 32], depths=[1, 1], out_features=["stage2"]
    )
    transformers.ResNetModel(resnet).save_pretrained(folder / "backbone")
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(
        folder / "backbone"
    )

    small = {
        "d_model": 32,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    }
    labels = {0: "dog", 1: "chair"}
    detr = transformers.DetrConfig(backbone_config=resnet, num_queries=12, id2label=labels, **small)
    detector = transformers.DetrForObjectDetection(detr)
    detector.class_labels_classifier.bias.data[0] = 4  # Always sees a dog.
    detector.save_pretrained(folder / "detector")
    transformers.DetrImageProcessor().save_pretrained(folder / "detector")

    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
    bart = transformers.BartConfig(vocab_size=len(PIECES), init_std=0.3, **ids, **small)
    transformers.BartForConditionalGeneration(bart).save_pretrained(folder / "comet")
    transformers.AutoTokenizer.from_pretrained(bert).save_pretrained(folder / "comet")
    return {
        "vocabulary": {"min_count": 1},
        "prepare": {"dtype": "float32"},
        "text": {"bert": str(bert), "embedder": str(bert)},
        "vision": {
            "detector": str(folder / "detector"),
            "detector_size": 32,
            "backbone": str(folder / "backbone"),
        },
        "knowledge": {
            "generator": str(folder / "comet"),
            "decoding": {"max_new_tokens": 4},
            "selector": str(bert),
            "selector_learning_rate": 1e-3,
        },
    }


def write_tiny_vit(folder, patch=32):
    import torch
    from transformers import ViTConfig, ViTModel

    torch.manual_seed(0)
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 48,
    }
    ViTModel(ViTConfig(patch_size=patch, initializer_range=0.2, **sizes)).save_pretrained(folder)
    return str(folder)
