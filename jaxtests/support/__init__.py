"""Errors, tables, atomic writes and plotting: what every other layer may use."""
