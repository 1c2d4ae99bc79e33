"""Comparing runs: a row for each setting, shown as a table or a page."""
