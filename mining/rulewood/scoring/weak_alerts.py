"""What makes alerts weak. A review advises dropping them, and improving a book does not seek them."""

_MOST_LIFT, _MOST_SHARE = 5, 0.25


def weak_below(flagged: float, unflagged: float) -> float:
    """The yield of a row under which alerts are weak, given that of a set's alerts and of the rows it leaves.

    Where the class is rare, alerts far poorer than the set's can still be far richer than any others to be had.
    """
    return max(unflagged, min(_MOST_LIFT * unflagged, _MOST_SHARE * flagged))
