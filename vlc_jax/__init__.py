"""VLC-BERT and binary VQA in JAX. Trains and evaluates without PyTorch."""
