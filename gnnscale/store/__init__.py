"""Prepared graphs: written once from a source, then memory-mapped."""
