"""From records to batches: order, mirroring, packing and prefetch."""
