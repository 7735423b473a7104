"""Benchmarks beside the fastest peers. Run `python -m experiments.benchmarks` on an idle machine."""
