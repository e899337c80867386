"""Every call into a private part of torch is here.

tests/test_torch_private.py fails when one of them changes.
"""
