"""What the policies that spend a fixed budget on finding the best arm have in common."""

from typing import Annotated

from pydantic import Field

DEFAULT_PER_ARM = 1000
Budget = Annotated[
    int | None,
    Field(ge=1, le=10**15, description=f"Decisions to spend. By default, {DEFAULT_PER_ARM:,} for each arm."),
]
REFUSED = frozenset({"arms", "count", "open_arms", "half_life_seconds"})
"""A budget is planned for one set of arms, whose outcomes are all kept."""
