"""The rule set that a search starts from, when it does not start from nothing."""

from dataclasses import dataclass
from typing import Literal, TypeVar

from rulewood.config import ALL_CLASS_ENGINES, RulesConfig
from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.frames.targets import find_class
from rulewood.hashing import content_hash
from rulewood.rules.columns import Label
from rulewood.rules.ruleset import RuleSet

Purpose = Literal["on_top_of", "improve"]
_T = TypeVar("_T")


def one_base(on_top_of: _T | None, improve: _T | None) -> tuple[Purpose, _T] | None:
    """Whichever of the two arguments is given, with its name."""
    if on_top_of is not None and improve is not None:
        raise RulewoodError("Give on_top_of or improve, not both. improve adds rules too.")
    if on_top_of is not None:
        return "on_top_of", on_top_of
    return None if improve is None else ("improve", improve)


@dataclass(frozen=True, eq=False)
class Base:
    """A set that stays in force while rules are mined `on_top_of` it, or one to `improve`."""

    purpose: Purpose
    ruleset: RuleSet

    @property
    def reference(self) -> str:
        """What names exactly this set: a book's name and version, or else the id."""
        ruleset = self.ruleset
        return f"{ruleset.name}@{ruleset.version}" if ruleset.name and ruleset.version else ruleset.ruleset_id

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for rule in self.ruleset for name in rule.columns))

    @property
    def digest(self) -> str:
        """A hash of all that the mined set can depend on. A set made by hand has no id to trust."""
        rules = [
            repr((rule.conditions, rule.points, rule.name, rule.action, rule.locked, rule.where))
            for rule in self.ruleset
        ]
        return content_hash(self.purpose, self.reference, repr(self.ruleset.score_cutoff), rules)

    def with_own_amounts(self, config: RulesConfig) -> RulesConfig:
        """A book is improved by the weights and values that it is measured with, unless the call has its own."""
        if self.purpose != "improve" or config.value.amounts:
            return config
        value = config.value.model_copy(update=self.ruleset.config.value.amounts)
        return config.model_copy(update={"value": value})

    def narrowed(self, config: RulesConfig, classes: tuple[Label, ...]) -> RulesConfig:
        """Give the config the base's class, and by default one list. Raises if the two do not go together."""
        own = self.ruleset.target_class
        if own is None:
            raise RulewoodError(f"{self.purpose} needs a set that flags one class, but this one covers all.")
        if config.kind != "business":
            raise RulewoodError(
                f"{self.purpose} mines the true labels, so it needs ", Keyword("kind", "business"), "."
            )
        if config.target_class is not None and find_class(config.target_class, classes) != own:
            raise RulewoodError(
                f"The set given as {self.purpose} flags the class {own!r}. Leave out target_class."
            )
        if engines := ALL_CLASS_ENGINES.intersection(config.engines):
            raise RulewoodError(
                f"{listing(engines)} covers all classes, but {self.purpose} is about one. Leave out engine."
            )
        if self.purpose == "improve":
            self._check_improvable(config)
        engine = "sequential" if config.engine == "all" else config.engine
        return config.model_copy(update={"target_class": own, "engine": engine})

    def _check_improvable(self, config: RulesConfig) -> None:
        if self.ruleset.shape == "scorecard":
            raise RulewoodError("improve needs rules that flag by themselves, not a scorecard's points.")
        for name in config.constraints:
            raise RulewoodError(
                f"improve keeps rules as they were written, so it cannot promise {name}. Mine a new set, "
                "or add to this one with on_top_of."
            )
        if config.engine != "all" and config.engines != ("sequential",):
            raise RulewoodError("improve has one search, built on 'sequential'. Leave out engine.")
