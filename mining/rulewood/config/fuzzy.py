"""Settings of the engine `ferl`."""

from rulewood.config.base import Settings


class Fuzzy(Settings):
    engines_reading = ("ferl",)
