"""Protected columns and the limit on the impact ratio, in a call and in a command."""

import json
import subprocess
import sys

from tests.server.serving.test_mcp import serving
from tests.sql.fairness.applicants import applicants


def test_groups_and_the_cost_of_a_limit_reach_an_agent_and_a_terminal(tmp_path):
    applicants(2000).drop(columns="part").to_csv(tmp_path / "loans.csv", index=False)
    with serving(tmp_path / "workspace", "--data-dir", tmp_path) as session:
        session.call(
            "add_model", name="loans", data="loans.csv", target="bad", protected_columns=["race", "age"]
        )
        answer = session.call("get_rules", model="loans", settings={"min_impact_ratio": 0.8})
        [card] = answer["rulesets"]
        review = session.call("review_rules", model="loans", ruleset_id=card["ruleset_id"])
    assert card["impact_limit"]["unlimited_ratio"] < 0.8 <= card["impact_limit"]["train_ratio"]
    assert {each["column"] for each in card["fairness"]} == {"race", "age"}
    assert review["fairness"] == card["fairness"]
    assert max(len(json.dumps(each, separators=(",", ":"))) for each in (answer, review)) < 7_500

    options = "--target bad --protected race --protected age --set min_impact_ratio=0.8"
    command = [sys.executable, "-m", "rulewood_server", "mine", "loans.csv", "--workspace", "workspace"]
    text = " ".join(
        subprocess.check_output([*command, *options.split()], cwd=tmp_path, encoding="utf-8").split()
    )
    assert (
        f"costs {card['impact_limit']['catches_lost']} catches on Test" in text and "By race, on Test" in text
    )
