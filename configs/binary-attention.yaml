# The question attends to a frozen ViT's patches: section 4 of the binary VQA paper.
dataset: abstract
prepare: {holdout: 0.1}
vision: {features: pixels}
knowledge: {source: none}
model: {kind: binary-attention}
train:
  epochs: 200
  patience: 10
  eval_split: holdout
  batch_size: 128
  learning_rate: 1e-4
  warmup_steps: 0
  decay: none
  weight_decay: 0
  adam_epsilon: 1e-8
  clip_norm: null
  log_every: 100

profiles:
  light:
    vision: {backbone: timm/resnet50.a1_in1k}
    train: {epochs: 50}
