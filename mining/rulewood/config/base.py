"""What every group of settings shares."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    engines_reading: ClassVar[tuple[str, ...]] = ()
    """The only engines that read this group, so that it is in no other's cache key. Empty for all."""
