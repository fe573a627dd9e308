"""Settings of the engine `ripper`."""

from rulewood.config.base import Settings


class Ripper(Settings):
    engines_reading = ("ripper",)
