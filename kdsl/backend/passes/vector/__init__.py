"""The vectoriser's parts: planning a loop, and emitting its strips."""
