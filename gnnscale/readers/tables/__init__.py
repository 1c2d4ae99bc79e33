"""Graphs given as an edge table and a node table."""
