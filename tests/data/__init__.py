"""Data samplers and loaders."""
