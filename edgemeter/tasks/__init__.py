"""What a model is for: its preprocessing, and each task's decoding, data, scoring and training.

Bundles carry unchanged copies of a task's `decode` and `show` modules, and of all that those and
`preprocessing` import by relative imports. Those run on a board: Python 3.6, numpy 1.13 and Pillow
5.1. There a record of `schemas/task.py` is a plain namespace with the same fields, and no methods.
"""
