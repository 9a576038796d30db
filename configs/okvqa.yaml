# VLC-BERT on OK-VQA. Settings left out keep the defaults in vlc_jax/config/settings.py.
dataset: okvqa
vision:
  backbone_size: 448

profiles:
  light:
    vocabulary: {min_count: 1}
    vision:
      features: grid
      detector: facebook/detr-resnet-50
      detector_size: 320
      backbone: timm/resnet50.a1_in1k
      backbone_size: 224
    knowledge:
      generator: google/flan-t5-small
      prompt: plain
      decoding: {max_new_tokens: 8}
      selector: sentence-transformers/all-MiniLM-L6-v2
    train: {epochs: 8, batch_size: 16, learning_rate: 5e-5, warmup_steps: 25}
