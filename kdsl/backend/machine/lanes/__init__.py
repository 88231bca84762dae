"""What the two machines with 256-byte registers and lane masks share."""

from collections.abc import Callable

from kdsl.backend.target import Capabilities, Vectors
from kdsl.ir.nodes import Op
from kdsl.ir.types import Type
from kdsl.library.lanes import BYTES


def capabilities(
    name: str, has: Callable[[Op], bool], types: frozenset[Type], registers: int
) -> Capabilities:
    return Capabilities(
        name,
        types,
        has,
        Vectors.REGISTERS,
        vector_bits=8 * BYTES,
        vector_registers=registers,
        integer_bits=(32,),
        binds_shapes=True,
        branches_on_lanes=False,
        scalar_fallback=False,
    )
