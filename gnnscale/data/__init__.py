"""Datasets: sources that read a graph, and the store that it is prepared into."""
