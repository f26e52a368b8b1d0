"""A report's tables, as cells of plain text."""
