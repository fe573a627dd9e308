def remove() -> None:
    raise NotImplementedError
