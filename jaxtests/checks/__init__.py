"""Derivation checks: formulas against autodiff, and a model against itself."""
