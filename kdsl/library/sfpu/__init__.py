"""The Wormhole vector unit's own ops, and library code written with them."""
