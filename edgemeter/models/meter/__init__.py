"""METER (Papa, Russo and Amerini, 2023) and its Meta and Pyra variants (Schiavella et al.)."""
