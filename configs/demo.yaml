# VLC-BERT on drawn scenes: every stage, with small models and BERT's first two layers.
dataset: okvqa
vocabulary: {min_count: 1}
text: {embedder: sentence-transformers/all-MiniLM-L6-v2}
vision:
  features: grid
  detector: facebook/detr-resnet-50
  detector_size: 224
  backbone: timm/resnet50.a1_in1k
knowledge:
  generator: google/flan-t5-small
  prompt: plain
  decoding: {max_new_tokens: 8}
  selector: sentence-transformers/all-MiniLM-L6-v2
  selector_epochs: 1
model: {layers: 2}
train: {epochs: 8, batch_size: 32, learning_rate: 3e-4, warmup_steps: 25}
