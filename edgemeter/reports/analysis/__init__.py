"""What the results say: the best file, changes against a baseline, and regressions."""
