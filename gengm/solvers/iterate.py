"""`Iterate`: what every solver yields."""

from typing import Generic, NamedTuple, TypeVar

from gengm.certificate.witness import NO_HINT, Hint

# A `Point` of a problem, or a `ModelPoint` of its compiled model.
Where = TypeVar("Where", covariant=True)


class Iterate(NamedTuple, Generic[Where]):
    """A point, and what its solver knows of the dual. None of it is trusted."""

    point: Where
    hint: Hint = NO_HINT
