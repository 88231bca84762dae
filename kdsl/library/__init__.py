"""Plain functions in the DSL, traced on demand. Private."""
