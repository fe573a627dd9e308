def prune() -> None:
    raise NotImplementedError
