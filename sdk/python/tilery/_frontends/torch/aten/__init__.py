"""ATen's nodes, tensors and numbers, in the chip's terms."""
