"""The program that each bundle carries, from a photo to its answer, and what writes it.

All but writing.py runs on the board: Python 3.6, numpy 1.13 and Pillow 5.1. A brought runtime may
come with its own numpy, so nothing imports that before choosing.py has chosen.
"""
