"""The intermediate form: types, ops, SSA, and what they mean. Private."""
