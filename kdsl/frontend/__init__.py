"""From Python source to IR: the tracer, the typing rules, fusion and diagnostics."""

from kdsl.frontend.entry import Traced, trace, trace_library

__all__ = ["Traced", "trace", "trace_library"]
