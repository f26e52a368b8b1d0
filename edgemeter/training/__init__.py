"""Training, distilling and pruning: one loop, with recipes as data."""
