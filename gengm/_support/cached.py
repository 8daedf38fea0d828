"""``cached_property`` without the lock that it takes before Python 3.12.

That lock costs a twentieth of a small solve, and makes solves in different threads wait.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as cached
else:

    class cached:
        """A method whose first result becomes an attribute of the same name."""

        def __init__(self, method: Callable[[Any], Any]) -> None:
            self.method, self.name, self.__doc__ = method, method.__name__, method.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.name] = self.method(instance)
            return value


__all__ = ["cached"]
