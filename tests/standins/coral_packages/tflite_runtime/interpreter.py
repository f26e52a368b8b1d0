"""Runs the original file that the stand-in compiler put inside its Edge TPU operator."""

import fcntl
import os
import re
from pathlib import Path

import tensorflow as tf

DELEGATE = object()


def load_delegate(library, options=None):
    if library != "libedgetpu.so.1" or os.environ.get("STANDIN_UNPLUGGED"):
        raise ValueError(f"Failed to load delegate from {library}")
    try:  # only one process may have the chip open
        chip = os.open(os.environ["STANDIN_CHIP"], os.O_CREAT)
        fcntl.flock(chip, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ValueError(f"Failed to load delegate from {library}") from None
    return DELEGATE


class Interpreter(tf.lite.Interpreter):
    def __init__(self, model_path, num_threads=None, experimental_delegates=()):
        content = Path(model_path).read_bytes()
        if DELEGATE in experimental_delegates:
            assert num_threads == 1
            needs = re.search(rb"<runtime (\d+)>", content)
            if needs and int(needs[1]) > int(os.environ.get("STANDIN_RUNTIME", 14)):
                raise RuntimeError(f"Package requires runtime version ({int(needs[1])})")
            # Like the real one, it takes an uncompiled file without a word.
            content = content.split(b"<original>", 1)[-1]
        super().__init__(model_content=content, num_threads=num_threads)
