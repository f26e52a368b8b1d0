"""Compiles files for the Edge TPU, or estimates what would map to it. Needs no torch."""
