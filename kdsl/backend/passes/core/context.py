"""What the passes share during one compilation."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kdsl.backend.passes.core.verdicts import Verdicts
from kdsl.backend.target import Capabilities, Options
from kdsl.ir import ops
from kdsl.ir.memory import Memory
from kdsl.ir.nodes import Function, Op, Value


@dataclass
class Context:
    machine: Capabilities
    options: Options = field(default_factory=Options)
    # The function's parameters, which keep their identity through the passes.
    parameters: frozenset[Value] = frozenset()
    bound: dict[Value, Memory] = field(default_factory=dict)  # arrays whose layout is constant
    verdicts: Verdicts = field(default_factory=Verdicts)
    analysis: tuple[Function, Any] | None = None  # see `affine_of`
    legal: bool = False  # every op is now the machine's own, and must stay so
    launch_values: int = 0  # parameters after the interface's, which the host works out
    offered: Collection[Op] = ()  # without wide vectors, the loops that a nest pass may change

    def disjoint(self, a: Value, b: Value) -> bool:
        """Whether two buffers are known to share no memory."""
        if a is b:
            return False
        if a in self.bound and b in self.bound:
            return not np.may_share_memory(self.bound[a].array, self.bound[b].array)
        fresh = [x.kind in (ops.alloc, ops.table) for x in (a, b)]
        return all(fresh) or (any(fresh) and not self.parameters.isdisjoint((a, b)))
