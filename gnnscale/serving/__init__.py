"""A trained run at work: its predictions, its scores on new labels, and its reasons."""
