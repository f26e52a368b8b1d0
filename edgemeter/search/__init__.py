"""Searching for a network: supernets, adaptive evolution, and limits on measured time."""
