"""`gnnscale tune`: a search for the best settings, as a series of ordinary runs."""
