"""The compiled library: loading it, and passing Python's arguments to its operators."""
