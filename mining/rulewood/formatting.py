"""Numbers and verdicts as people read them. It imports nothing slow, so the command line starts quickly."""

from typing import Protocol


def percent(rate: float | None) -> str:
    """To a tenth, with more digits where that would read as none or all."""
    if rate is None:
        return "n/a"
    if 0 < rate < 0.01:
        return f"{100 * rate:.2g}%"
    return ">99.9%" if 0.9995 <= rate < 1 - 1e-12 else f"{rate:.1%}"


def amount(number: float | None) -> str:
    if number is None:
        return "n/a"
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


class Judged(Protocol):
    @property
    def holds_up(self) -> str | None: ...
    @property
    def reliable(self) -> bool | None: ...
    @property
    def may_add_nothing(self) -> bool | None: ...


def verdict_text(rule: Judged) -> str:
    if rule.holds_up != "holds_up" or rule.reliable is None:
        return (rule.holds_up or "no verdict").replace("_", " ")
    if rule.reliable:
        return "reliable"
    return "holds up, may add nothing" if rule.may_add_nothing else "holds up, may be chance"


def reading_order(engine: str) -> bool:
    """A sort key that puts the sets to act on before the standalone rules."""
    return engine == "positive_miner"
