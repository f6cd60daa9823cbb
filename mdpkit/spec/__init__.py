"""Specs as users write them: reading, validating, and where each value stood."""
