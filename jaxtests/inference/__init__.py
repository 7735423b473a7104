"""Fits, information, the three tests and their power."""
