"""What a call must mine, the key of each rule set, and the folder that keeps them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rulewood.base_set import Base
from rulewood.config import ALL_CLASS_ENGINES, Engine, RulesConfig
from rulewood.durable import matches_checksum, with_checksum, write_durably
from rulewood.errors import NotFoundError
from rulewood.frames.targets import find_class
from rulewood.hashing import content_hash
from rulewood.rules import Label, RuleSet

# Raise it with any change that can give other rules or numbers for the same input.
ALGORITHM_VERSION = 5

ID_DIGITS = 12


@dataclass(frozen=True)
class Task:
    """One engine on one class."""

    engine: Engine
    target_class: Label | None
    """None for an engine that covers all classes."""
    config: RulesConfig
    """The call's config, narrowed to this engine and class."""
    ruleset_id: str


def plan_tasks(
    fingerprint: str,
    classes: Sequence[Label],
    default_class: Label | None,
    config: RulesConfig,
    base: Base | None = None,
) -> list[Task]:
    """The rule sets that `config` asks of a dataset. It needs no rows, so a cached answer stays quick."""
    config = base.narrowed(config, tuple(classes)) if base else config
    of_base = [base.digest] if base else []
    wanted = default_class if config.target_class is None else find_class(config.target_class, classes)
    of_one = [engine for engine in config.engines if engine not in ALL_CLASS_ENGINES]
    pairs: list[tuple[Engine, Label | None]] = [
        *((engine, label) for label in (classes if wanted is None else [wanted]) for engine in of_one),
        *((engine, None) for engine in config.engines if engine in ALL_CLASS_ENGINES),
    ]
    tasks = []
    for engine, target_class in pairs:
        own = {"engine": engine, "target_class": target_class, "max_rules": config.most_rules(engine)}
        if base and base.purpose == "improve":
            # Its default ceiling can give way, which one that is asked for cannot.
            own["max_rules"] = config.max_rules
        narrowed = RulesConfig.model_validate(config.model_copy(update=own).settings_of(engine))
        key = content_hash(ALGORITHM_VERSION, fingerprint, _settings_read(narrowed, engine), *of_base)
        tasks.append(Task(engine, target_class, narrowed, key[:ID_DIGITS]))
    return tasks


def _settings_read(config: RulesConfig, engine: Engine) -> dict[str, object]:
    settings = config.settings_of(engine)
    # A search that the clock stops is never stored under its key, so the clock is no part of the key.
    del settings["budget"]["time_budget_s"]
    if engine != "positive_miner":
        del settings["wilson"]["rank_by"]
        del settings["acceptance"]["min_lift"], settings["acceptance"]["min_precision_lower"]
    return settings


def is_ruleset_id(text: str) -> bool:
    return re.fullmatch(f"[0-9a-f]{{{ID_DIGITS}}}", text) is not None


class RuleCache:
    """Rule sets as immutable JSON files, named by their id."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    def path(self, ruleset_id: str) -> Path:
        if not is_ruleset_id(ruleset_id):
            raise NotFoundError(f"{ruleset_id!r} is not a ruleset_id, which is {ID_DIGITS} hex digits.")
        return self.folder / f"{ruleset_id}.json"

    def get(self, ruleset_id: str) -> RuleSet | None:
        """The stored set. A damaged file counts as absent, so that it is mined and written again."""
        try:
            content = self.path(ruleset_id).read_bytes()
        except FileNotFoundError:
            return None
        body = content if matches_checksum(content) else _body_of_format_1(ruleset_id, content)
        ruleset = None if body is None else _parsed(body)
        return ruleset if ruleset is not None and ruleset.ruleset_id == ruleset_id else None

    def put(self, ruleset: RuleSet) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_durably(self.path(ruleset.ruleset_id), with_checksum(ruleset.to_json().encode()))


def _body_of_format_1(ruleset_id: str, content: bytes) -> bytes | None:
    """The set's JSON, if this is an undamaged file of format 1, which wrapped it in an object."""
    found = re.fullmatch(rb'{"checksum":"(\w+)","ruleset":(.*)}', content, re.DOTALL)
    return found[2] if found and found[1].decode() == content_hash(ruleset_id, found[2]) else None


@lru_cache(maxsize=256)
def _parsed(body: bytes) -> RuleSet:
    """Sets are immutable, and a model of many classes has a hundred that every page and row reads again."""
    return RuleSet.from_json(body)
