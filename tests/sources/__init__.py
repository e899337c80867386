"""Seeding, generators, blocks and checkpoints, among threads, processes and CUDA streams."""
