"""Calling kernels, and reporting on what they did."""
