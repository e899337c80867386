"""Devices without kernels, which get the host's result."""
