"""Writes a report as Markdown, HTML, LaTeX, CSV or JSON."""
