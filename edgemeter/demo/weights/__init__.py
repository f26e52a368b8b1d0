"""The demo's checkpoints, and how they are made."""
