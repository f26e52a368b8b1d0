"""The agent that measures on the board: Python 3.6 and numpy 1.13.

Imports are relative because the zipapp holds this under another top-level name, which leaves
`edgemeter` free for the host's own package when a pickled PyTorch module needs it.
"""
