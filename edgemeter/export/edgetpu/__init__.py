"""The Edge TPU: what is likely to map, and what its compiler really maps. Needs no torch."""
