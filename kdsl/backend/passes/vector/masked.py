"""The state of a copy of scalar code that runs in several lanes at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from kdsl.backend.passes.core.emit import Values
from kdsl.backend.passes.core.fold import Simplifier
from kdsl.backend.passes.core.rewrite import Rewriter
from kdsl.ir.nodes import Region, Value, const
from kdsl.ir.types import BOOL


class MaskedRewriter(Rewriter):
    """Uniform values stay scalars. `mask` holds the lanes that the source would run here."""

    b: Simplifier

    def __init__(
        self,
        builder: Simplifier,
        region: Region,
        lanes: int,
        varying: set[Value],
        known: dict[Value, Value] | None = None,
    ) -> None:
        super().__init__(builder, known)
        self.lanes, self.varying, self.whole = lanes, varying, region
        self.everywhere = const(BOOL.vector(lanes), True)
        self.mask: Value = self.everywhere
        # A `SAFE` load needs no other mask: it is safe on any path, but only on a trip that exists.
        self.on_a_trip: Value = self.everywhere
        self.used = set(region.results)
        for op in region.walk():
            self.used.update(op.args, *(inner.results for inner in op.regions))

    def wide(self, old: Value) -> Value:
        return self.b.splat(self[old], self.lanes)

    def like(self, models: Values, values: Values) -> Values:
        """`values`, each a vector if its model is varying."""
        pairs = zip(models, values, strict=True)
        return [self.b.splat(x, self.lanes) if model in self.varying else x for model, x in pairs]

    @contextmanager
    def under(self, mask: Value, others_overrun: bool = False) -> Iterator[None]:
        """With `others_overrun`, the idle lanes have passed the end of their loop."""
        outer = self.mask, self.on_a_trip
        self.mask, self.on_a_trip = mask, mask if others_overrun else self.on_a_trip
        try:
            yield
        finally:
            self.mask, self.on_a_trip = outer
