"""torch's own random operators, taken over."""
