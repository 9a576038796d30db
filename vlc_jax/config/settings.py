"""Every setting. The defaults are VLC-BERT's, from Table 1 of the supplement."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(gt=0)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]
Amount = Annotated[float, Meta(ge=0)]
# "auto" is bfloat16 where the hardware computes in it, and float32 elsewhere.
Dtype = Literal["auto", "bfloat16", "float32"]

KEPT_INFERENCES = 15  # The most that the ablations use, so K can change without preparing again.


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Prepare(Section, frozen=True):
    seed: Count = 0
    dtype: Dtype = "auto"  # Of the language models.
    # The share of the training scenes that becomes the "holdout" split.
    holdout: Fraction = 0.0
    # Add the yes/no questions of the plain abstract scenes, where they are in the data folder.
    extra_scenes: bool = True


class Vocabulary(Section, frozen=True):
    """With nothing set: the data set's own list if it is there, else its usual rule."""

    file: str | None = None
    min_count: Positive | None = None
    size: Positive | None = None


class Text(Section, frozen=True):
    bert: str = "google-bert/bert-base-uncased"
    embedder: str | None = "sentence-transformers/all-mpnet-base-v2"
    # "pooler" takes a plain BERT's pooler output, as the binary VQA paper does.
    pooling: Literal["sentence", "pooler"] = "sentence"


class Vision(Section, frozen=True):
    features: Literal["boxes", "grid", "bottom-up", "pixels"] = "boxes"
    detector: str = "yolov5lu.pt"
    detector_size: Positive = 640
    backbone: str = "timm/resnext101_32x8d.fb_wsl_ig1b_ft_in1k"
    # None is the size that the backbone was trained on.
    backbone_size: Positive | None = None
    grid: Annotated[int, Meta(gt=0, le=20)] = 3
    bottom_up: str = "vgbua_res101_precomputed"


class Knowledge(Section, frozen=True):
    source: Literal["generated", "authors", "none"] = "generated"
    tags: Count | Literal["all"] = 2
    parser: str = "en_core_web_sm"
    generator: str = "comet"
    prompt: Literal["comet", "plain"] = "comet"
    # Overrides the checkpoint's own decoding settings.
    decoding: dict[str, Any] = field(default_factory=dict)
    selector: str = "sentence-transformers/msmarco-roberta-base-ance-firstp"
    selector_epochs: Count = 2
    selector_batch_size: Positive = 64
    selector_learning_rate: Amount = 1e-5


def _check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"width {width} cannot be split into {heads} heads")


class Encoder(Section, frozen=True):
    """The sizes that BERT-base and ViT-base share."""

    layers: Positive = 12
    width: Positive = 768
    heads: Positive = 12
    mlp_width: Positive = 3072

    def __post_init__(self) -> None:
        _check_heads(self.width, self.heads)


class VLCBert(Encoder, frozen=True, tag="vlc-bert", tag_field="kind"):
    dtype: Dtype = "auto"
    dropout: Fraction = 0.1
    # K. With 0 there is no fused token, which is VL-BERT.
    inferences: Annotated[int, Meta(ge=0, le=KEPT_INFERENCES)] = 5
    fusion_heads: Positive = 3
    attention_loss: Literal["paper", "cross-entropy"] = "paper"
    # How many training questions are drawn for weak attention supervision.
    supervised_questions: Count = 4000
    mirror: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.inferences:
            _check_heads(self.width, self.fusion_heads)


class Binary(Section, frozen=True, tag_field="kind"):
    dtype: Dtype = "auto"
    dropout: Fraction = 0.5
    hidden_width: Positive = 256
    # Used when the records hold pixels.
    vit: str = "google/vit-base-patch32-224-in21k"
    freeze_vit: bool = True


class BinaryJoint(Binary, frozen=True, tag="binary-joint"):
    width: Positive = 768


class BinaryAttention(Binary, frozen=True, tag="binary-attention"):
    width: Positive = 512
    heads: Positive = 1
    # Average a finer ViT's patches down to this many a side; None keeps them all.
    grid: Positive | None = None

    def __post_init__(self) -> None:
        _check_heads(self.width, self.heads)


class Train(Section, frozen=True):
    epochs: Positive = 20
    # Examples an update, over all devices: the paper's 16 x 4.
    batch_size: Positive = 64
    # Passes that an update is split into. It saves memory and leaves the update the same.
    accumulation: Positive = 1
    # The peak: the paper's 6.25e-7 an example, times the batch.
    learning_rate: Amount = 4e-5
    warmup_steps: Count = 1000
    decay: Literal["linear", "none"] = "linear"
    weight_decay: Amount = 1e-4
    adam_epsilon: Amount = 1e-6
    clip_norm: Annotated[float, Meta(gt=0)] | None = 1.0
    splits: Annotated[tuple[str, ...], Meta(min_length=1)] = ("train",)
    # Evaluated after each epoch; None for no evaluation.
    eval_split: str | None = "val"
    # Let `eval_split` hold questions that are trained on, as the authors' pretraining does.
    allow_overlap: bool = False
    # Stop after this many epochs without a better score, and keep the best epoch's weights.
    patience: Positive | None = None
    # How many devices share one copy of the weights and the optimiser state.
    fsdp: Positive = 1
    log_every: Positive = 10
    checkpoint_every: Positive = 1000
    keep_checkpoints: Positive = 1

    def __post_init__(self) -> None:
        if self.patience and self.eval_split is None:
            raise ValueError("patience needs an eval_split to watch")


class Config(Section, frozen=True):
    # A reader in vlc_jax/vqa/datasets: vqa, okvqa, aokvqa, abstract or custom.
    dataset: str
    seed: Count = 0
    prepare: Prepare = Prepare()
    vocabulary: Vocabulary = Vocabulary()
    text: Text = Text()
    vision: Vision = Vision()
    knowledge: Knowledge = field(default_factory=Knowledge)
    model: VLCBert | BinaryJoint | BinaryAttention = VLCBert()
    train: Train = Train()

    def __post_init__(self) -> None:
        if self.knowledge.source != "none" and self.text.embedder is None:
            raise ValueError("inferences need a text.embedder")


PREPARING = ("dataset", "prepare", "vocabulary", "text", "vision", "knowledge")
