"""Settings of the engines `c45rules` and `cba`."""

from rulewood.config.base import Settings


class C45(Settings):
    engines_reading = ("c45rules",)


class Association(Settings):
    engines_reading = ("cba",)
