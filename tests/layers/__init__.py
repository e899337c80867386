"""Layers, initialisers and ported models."""
