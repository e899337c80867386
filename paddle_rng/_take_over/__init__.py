"""Makes torch's own random operators draw from the global source."""
