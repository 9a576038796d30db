# VL-BERT on VQA v2: the pretraining that both fine-tuning runs start from.
extends: okvqa
dataset: vqa
text: {embedder: null}
knowledge: {source: none}
model: {inferences: 0}
train: {epochs: 5}

profiles:
  light:
    train: {epochs: 2}
