"""Which rows a set was mined and checked on, when they are not simply a model's Train and Test rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    """The rows and the outcome behind a set's numbers. The set is out of date once any of them is replaced."""

    model_id: str
    """The content id of the stored model."""
    rows: str
    """In words, such as `the batch 'march'`."""
    batch: str = ""
    """The batch that was asked about, if any. Sets of different batches are published side by side."""
    batch_versions: tuple[str, ...] = ()
    """Stands for each batch that was read, as it was then."""
