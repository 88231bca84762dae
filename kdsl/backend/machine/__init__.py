"""What the machine models share: instruction tables, listings, allocation and execution."""
