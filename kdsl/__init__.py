"""A kernel compiler for plain Python loops."""
