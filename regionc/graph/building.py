"""What a function assumes of named axes while it builds nodes. Each node that it makes afterwards requires that."""

from contextvars import ContextVar

from regionc.errors import NeedsNumbersError
from regionc.regions.conditions import Assumptions, Condition

_building: ContextVar["Building | None"] = ContextVar("building", default=None)


class Building:
    """A context for one call. No assumption is lost: one that no node came to require is an error."""

    def __enter__(self) -> None:
        self._assumptions = Assumptions()
        self.assumed = self._assumptions.__enter__()
        self.required = 0
        self._token = _building.set(self)

    def __exit__(self, kind: type | None, *error: object) -> None:
        _building.reset(self._token)
        self._assumptions.__exit__()
        if kind is None and self.assumed[self.required :]:
            raise NeedsNumbersError(f"whether {self.assumed[self.required]} depends on the sizes")


def with_assumed(conditions: list[Condition]) -> tuple[Condition, ...]:
    """The conditions of a new node, given those of its shape computer."""
    building = _building.get()
    if building is None or not building.assumed:
        return tuple(conditions)
    building.required = len(building.assumed)
    return tuple(dict.fromkeys([*building.assumed, *conditions]))
