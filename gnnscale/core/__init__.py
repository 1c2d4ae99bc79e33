"""What every other package is written in: graphs, blocks, examples and typed options."""
