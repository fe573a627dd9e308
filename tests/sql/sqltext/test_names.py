from rulewood_sql.sqltext.names import named_columns


def test_a_name_is_found_as_a_whole_word_in_any_case():
    names = ["age", "Page", "rate (%)", 'a "b"', "g", "and_more"]
    assert named_columns('PAGE>1 AND "rate (%)"<2 AND "a ""b""" = 3', names) == ["Page", "rate (%)", 'a "b"']
