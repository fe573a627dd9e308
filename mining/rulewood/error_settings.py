"""What the settings mean for kind `errors`. A cached answer needs this, and reads no rows."""

from rulewood.config import RulesConfig
from rulewood.errors import Keyword, RulewoodError, listing
from rulewood.frames.targets import find_class
from rulewood.rules import Label


def positive_class(classes: tuple[Label, ...], default: Label | None, config: RulesConfig) -> Label:
    """The class whose errors are sought. All others count as negatives."""
    if config.target_class is not None:
        return find_class(config.target_class, classes)
    if default is None:
        raise RulewoodError(
            f"Kind 'errors' looks at one class against the rest. Choose one of {listing(classes)}, as in ",
            Keyword("target_class", classes[0]),
            ".",
        )
    return default


def of_outcomes(config: RulesConfig) -> RulesConfig:
    """The config for an error's dataset, whose classes are not the model's. Raises on settings that do not apply."""
    if unfit := [*config.value.model_dump(exclude_defaults=True, exclude={"weight_column"})]:
        raise RulewoodError(
            f"Kind 'errors' raises no alerts, so {listing(unfit)} does not apply. Leave it out."
        )
    if not {"positive_miner", "sequential"}.issuperset(config.engines):
        raise RulewoodError("Kind 'errors' takes the engine 'positive_miner', its default, or 'sequential'.")
    return config.model_copy(update={"target_class": None})
