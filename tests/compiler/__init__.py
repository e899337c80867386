"""Draws under torch.compile and torch.export."""
