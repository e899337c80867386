"""Numbers and stored files that releases have frozen."""
