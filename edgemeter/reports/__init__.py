"""Turns stored results into reports. Nothing here measures."""
