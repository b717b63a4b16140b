"""First contact with the store, and the definitions that a config file brings."""

import hashlib
import logging
import tomllib
from pathlib import Path

from pydantic import ValidationError

from pullarm.core.definition import Definition
from pullarm.core.errors import Problem, explain, invalid
from pullarm.core.fields import BanditName, Shape
from pullarm.engine.engine import Engine

_APPLIED = "applied_config"
log = logging.getLogger(__name__)


class _Config(Shape):
    bandits: dict[BanditName, Definition] = {}  # noqa: RUF012


def read_config(path: Path) -> dict[str, str]:
    """Each bandit's definition as the JSON of what the file says, with no defaults filled in."""
    try:
        config = _Config.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        raise invalid(f"{path}: {explain(error)}. A bandit is a table such as [bandits.hero]") from None
    except (OSError, ValueError) as error:
        raise invalid(f"{path}: {error}") from None
    return {name: each.model_dump_json(exclude_unset=True) for name, each in config.bandits.items()}


async def make_first_contact(engine: Engine, config: dict[str, str]) -> list[str]:
    """Returns the store's warnings. Raises StoreUnavailable, StoreRefused, or Problem for a definition."""
    warnings = await engine.store.check()
    await engine.keys.refresh()
    applied = await engine.store.table(_APPLIED) if config else {}
    for name, content in config.items():
        key = f"{name} {hashlib.sha256(content.encode()).hexdigest()}"
        if key not in applied:
            try:
                await engine.catalogue.put(name, Definition.model_validate_json(content))
            except Problem as problem:
                raise Problem(problem.code, f"bandits.{name}.{problem.detail}") from None
            await engine.store.put(_APPLIED, key, b"")
            log.info("applied the config of bandit %s", name)
    return warnings
