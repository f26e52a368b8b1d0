"""The runtimes, behind one contract. This runs on the board: Python 3.6 and numpy 1.13."""
