"""TFRecords with TFDS metadata: the contract between preparing and training."""
