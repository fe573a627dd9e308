"""Every answer prints for a person."""

import pytest

from rulewood_sql import Workspace
from tests.sql.helpers import customers


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("printed"))
    return {
        "Added 'churn'": workspace.add_model("churn", customers(), "churn"),
        "Test precision": workspace.get_rules("churn", engine="sequential"),
        "  yes  plan": workspace.explain_row("churn", values={"tenure": 1, "plan": "monthly"}),
        "Bounds": workspace.test_rule("churn", "tenure < 9"),
        "Train caught": workspace.save_rules("churn", "book", [{"name": "<new>", "where": "tenure < 9"}]),
        "Advice": workspace.review_rules("churn", "book"),
        "Coverage Test/batch": workspace.score_data("churn", customers().head(300), "later"),
        "churn_rules.json": workspace.export_rules("churn", "json"),
        "Tables: churn__rules": workspace.list_models("churn"),
        "parent": workspace.inspect_tree("churn"),
        "a  b  c\n1     NULL": workspace.query("SELECT 1 AS a, '' AS b, NULL AS c"),
        "No rows.": workspace.query("SELECT 1 WHERE FALSE"),
        "churn": workspace.remove_model("churn", confirm=True),
    }


def test_every_answer_prints_as_text_and_in_a_notebook(answers):
    for expected, answer in answers.items():
        assert expected in str(answer)
        assert "message=" not in str(answer) and "None" not in str(answer)
        assert "<new>" not in answer._repr_html_()
