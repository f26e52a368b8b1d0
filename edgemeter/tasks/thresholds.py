"""The score from which a box is shown. It stands alone, as infer.py needs it before numpy."""

CONFIDENT = 0.3  # mAP counts weaker ones too
