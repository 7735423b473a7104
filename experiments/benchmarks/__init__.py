"""Benchmarks beside the fastest peers. Run `make bench` on an idle machine."""
