"""Data sets, corruptions, bags, metrics and the report."""
