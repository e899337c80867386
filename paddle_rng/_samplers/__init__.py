"""The Python functions that draw, and those that make keys."""
