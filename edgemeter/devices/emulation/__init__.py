"""Boards without the board: their own aarch64 runtimes under qemu, which counts their work."""
