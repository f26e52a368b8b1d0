"""The host's side of a device: the link to it, what it is, and benchmarks on it."""
