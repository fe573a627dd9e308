"""Settings of the engine `stump_tree`."""

from rulewood.config.base import Settings


class Stumps(Settings):
    engines_reading = ("stump_tree",)
