"""From a photo to an answer, in code that a board can run: Python 3.6, numpy 1.13 and Pillow."""
