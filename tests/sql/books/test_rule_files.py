import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from rulewood.errors import RulewoodError
from rulewood_server.cli.main import app
from rulewood_sql import Workspace
from rulewood_sql.books.editing import with_written
from rulewood_sql.books.files import read_rules_file
from tests.sql.helpers import customers

RULES = [
    {"name": "loyal", "where": "plan IN ('biennial', 'a;b')", "action": "allow"},
    {"name": "très neuf", "where": "tenure < 25 AND plan = 'monthly'", "action": "block"},
]
TABLE = pd.DataFrame(RULES)
FILES = {
    "plain.csv": TABLE.to_csv(index=False),
    "titled.csv": "Rules of May\n\n"
    + TABLE.set_axis(["Rule Name", "SQL", "ACTION"], axis=1).to_csv(index=False, sep=";"),
    "named.tsv": "\ufeff"
    + TABLE.set_axis(["rule", "condition", "decision"], axis=1).to_csv(index=False, sep="\t"),
    "switched.csv": pd.DataFrame([*RULES, {"where": "x"}]).assign(active=["Y", "", "no"]).to_csv(index=False),
    "list.json": json.dumps(RULES),
    "wrapped.json": json.dumps(
        {"Rules": [{key.title(): text for key, text in rule.items()} for rule in RULES]}
    ),
    "predicates.sql": """-- The book; of May

-- old
-- tenure < 3;
-- loyal
-- action: allow
plan IN ('biennial', 'a;b'); -- see the wiki
/* Reviewed in May.
 * name: très neuf
 * action: block */
tenure < 25 AND plan = 'monthly'
-- The end.
""".replace("\n", "\r\n"),
    "selects.sql": """-- ====== loyal ======
-- action = allow
SELECT * FROM shop.customers AS c WHERE c.plan IN ('biennial', 'a;b') ORDER BY 1;

-- rule: très neuf
-- action: block
select id from customers where customers.tenure < 25 AND plan = 'monthly';
""",
    "case.sql": """SELECT id, CASE
  -- loyal
  WHEN plan IN ('biennial', 'a;b') THEN 'approve'
  WHEN tenure < 25 AND plan = 'monthly' THEN 'block' -- très neuf
  ELSE 'approve' END AS action FROM customers""",
}


@pytest.mark.parametrize("name", FILES)
def test_each_form_gives_the_same_rules(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read_rules_file(tmp_path / name).rules == RULES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CASE WHEN a THEN b ELSE c END; WHERE d", ["CASE WHEN a THEN b ELSE c END", "d"]),
        ("CASE WHEN a THEN 'x' END = 'x'", ["CASE WHEN a THEN 'x' END = 'x'"]),
        ("CASE a WHEN 1 THEN 'x' WHEN 2 THEN NULL END", ["(a) = (1)", "(a) = (2)"]),
        ("CASE WHEN CASE WHEN a THEN b END THEN 'x' END AS action;", ["CASE WHEN a THEN b END"]),
        ("SELECT CASE WHEN a THEN 'x' END FROM t WHERE b OR c", ["(b OR c) AND (a)"]),
        (
            "SELECT * FROM t WHERE extract(hour FROM t.a) < 6 -- night\n OR t.b",
            ["extract(hour FROM a) < 6 -- night\n OR b"],
        ),
        ("a > 1\n-- second\nb > 2", ["a > 1\n-- second\nb > 2"]),
    ],
)
def test_sql_is_cut_where_its_author_meant(tmp_path, text, expected):
    (tmp_path / "rules.sql").write_text(text)
    assert [rule["where"] for rule in read_rules_file(tmp_path / "rules.sql").rules] == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.sql", "SELECT * FROM t JOIN u USING (id) WHERE a", "line 1 joins"),
        ("a.sql", "a;\nSELECT * FROM t WHERE a LIMIT 5", "line 2 joins"),
        ("a.sql", "SELECT * FROM t", "neither a WHERE"),
        ("a.sql", "CASE WHEN a THEN 'block' ELSE 'review' END", "flags every other row"),
        ("a.sql", "a = 'open", "not closed"),
        ("a.sql", "-- nothing", "no rules"),
        ("a.json", "[{", "not JSON"),
        ("a.json", "[1]", "list of rules"),
        ("a.csv", "name,text\na,b\n", "Name the column"),
        ("a.csv", "name,where,status\na,b,draft\n", "'draft' under 'status'"),
    ],
)
def test_what_is_no_list_of_rules_is_refused_with_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(RulewoodError, match=message):
        read_rules_file(tmp_path / name)


def test_names_and_actions_are_tidied_and_a_sheet_is_read(tmp_path):
    given = [{"name": " cafe\u0301\n👩\u200d💻", "where": "a;", "action": "\uff21llow."}]
    [draft] = with_written([], given, [])
    assert (draft.name, draft.where, draft.action, draft.problem) == ("café 👩\u200d💻", "a", "allow", "")
    TABLE.to_excel(tmp_path / "rules.xlsx", index=False, startrow=2, engine="xlsxwriter")
    assert read_rules_file(tmp_path / "rules.xlsx").rules == RULES


def test_the_command_saves_and_edits_and_the_exports_come_back_unchanged(tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    workspace.add_model("m", customers(), "churn")
    (tmp_path / "rules.csv").write_text(FILES["plain.csv"], encoding="utf-8")

    def command(*arguments):
        return CliRunner().invoke(
            app, ["save-rules", "m", "live", *arguments, "--workspace", str(workspace.folder)]
        )

    assert (
        "Saved live@1, with 3 rules"
        in command(str(tmp_path / "rules.csv"), "--rule", "dear: charge::INT > 90").output
    )
    edited = json.loads(command("--action", "dear=review", "--order", "dear", "--json").output)
    assert [rule["action"] for rule in edited["rules"]] == ["review", "allow", "block"]
    for form in ("csv", "json"):
        file = workspace.export_rules("m", form, ruleset_id="live").path
        assert workspace.save_rules("m", "live", file=file).action == "unchanged"
