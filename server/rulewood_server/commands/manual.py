def test_rule() -> None:
    raise NotImplementedError
