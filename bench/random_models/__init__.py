"""Seeded random valid models, rich in what the rules match and in what they nearly match."""
