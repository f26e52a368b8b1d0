"""The host's side of a benchmark: links to devices, the plan, and storing what was measured."""
