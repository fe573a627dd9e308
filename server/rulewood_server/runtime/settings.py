"""The mining settings with their meanings, for someone who has to guess a name."""

import re
from difflib import SequenceMatcher

from rulewood.config import GROUP_OF, RulesConfig
from rulewood.errors import suggestion

_SHOWN_SETTINGS = 4


def _meaning(name: str) -> str:
    if name not in GROUP_OF:
        return RulesConfig.model_fields[name].description or ""
    group = type(RulesConfig.model_fields[GROUP_OF[name]].default)
    engines = "".join(f"`{engine}`: " for engine in group.engines_reading)
    return engines + (group.model_fields[name].description or "")


SETTINGS = {
    name: _meaning(name) for name in [*RulesConfig.model_fields, *GROUP_OF] if name not in GROUP_OF.values()
}


def no_such_setting(wrong: str) -> str:
    """Write the error for an unknown setting, with the nearest ones and what they mean."""
    nearest = sorted(SETTINGS, key=lambda name: -_nearness(wrong.casefold(), name))[:_SHOWN_SETTINGS]
    lines = "".join(f"\n- {name}: {SETTINGS[name]}" for name in nearest)
    return f"There is no setting {wrong!r}.{suggestion(wrong, nearest[:1])} The nearest are:{lines}"


def _nearness(wrong: str, name: str) -> float:
    """Likeness of spelling finds a slip, and shared words find a guess such as `significance`."""
    words = _words(wrong)
    shared = words & _words(f"{name} {SETTINGS[name]}")
    return SequenceMatcher(None, wrong, name).ratio() + 0.6 * len(shared) / max(len(words), 1)


def _words(text: str) -> set[str]:
    # Short words, such as min and max, are in too many names to tell them apart.
    return {word.removesuffix("s") for word in re.findall("[a-z]{4,}", text.casefold())}
