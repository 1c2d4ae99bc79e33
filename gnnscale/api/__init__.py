"""Training and prediction from Python."""
