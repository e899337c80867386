"""The Python side of attention with dropout. csrc/torch/attention calls it."""
