"""Studies over a grid: planned from a config, run in pieces that are kept, and reported."""
