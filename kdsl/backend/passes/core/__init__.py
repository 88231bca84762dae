"""Building and rewriting IR: what every pass is made of."""
