import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rulewood.models.unlabelled import NO_LABELS_NOTE
from rulewood_server.cli.main import main
from rulewood_sql import Workspace

MARKUP = "[bold]plan[/]"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a command in a folder that holds `2024 shop.csv`, and give its exit code, stdout and stderr."""
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(
        {MARKUP: generator.choice(["[red]a", "b", "c"], 600), "age": generator.integers(18, 80, 600)}
    )
    rows["left"] = ((rows[MARKUP] == "[red]a") ^ (generator.random(600) < 0.05)).astype(int)
    rows.to_csv(tmp_path / "2024 shop.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RULEWOOD_WORKSPACE", str(tmp_path / "workspace"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rulewood", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capfd.readouterr()

    return run


def test_mine_then_query(run):
    mine = ["mine", "2024 shop.csv", "--target", "left", "--engine", "sequential", "--set", "min_support=20"]
    code, text, progress = run(*mine, "--class", "1")
    assert code == 0 and progress
    again = json.loads(run(*mine, "--class", "1", "--json")[1])
    [ruleset] = again["rulesets"]
    assert again["cached"] and ruleset["target_class"] == 1
    assert MARKUP in ruleset["rules"][0]["text"] and ruleset["rules"][0]["text"] in text
    assert json.loads(run("query", "SELECT count(*) FROM data_2024_shop__rows", "--json")[1])["rows"] == [
        [600]
    ]
    assert MARKUP in run("models", "data_2024_shop")[1]
    nodes = json.loads(run("tree", "data_2024_shop", "--json")[1])["nodes"]
    diagram = run("tree", "data_2024_shop")[1]
    assert len(diagram.splitlines()) == len(nodes) and nodes[0]["split"] in diagram and MARKUP in diagram
    assert run("tree", "data_2024_shop", "--dot", "--depth", "1")[1].count(" -> ") == 2
    described = run("tree", "data_2024_shop", "--node", str(nodes[-1]["node"]))[1]
    assert MARKUP in described and "across" in described


def test_mining_imports_only_what_it_uses(run, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")

    def imported(*options):
        command = [sys.executable, "-m", "rulewood_server", "mine", "2024 shop.csv", "--target", "left"]
        log = subprocess.run([*command, *options], check=True, capture_output=True, text=True).stderr
        return [line.rpartition("|")[2].strip() for line in log.splitlines()]

    modules = imported()
    assert modules.count("pandas") == 1  # By the worker, and not by the command too.
    assert not {"sklearn.base", "scipy.stats"} & set(modules)
    assert "sklearn.tree" in imported("--engine", "c45rules")


def test_a_value_is_neither_markup_nor_a_control_code(run):
    _, text, _ = run("query", "SELECT '[red]x[/red]:smile:' || chr(27) || '[2J' AS \"[/b]\"")
    assert "[red]x[/red]:smile:\\x1b[2J" in text and "[/b]" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine", "absent.csv", "--target", "left"], "absent.csv"),
        (["mine", "2024 shop.csv", "--target", "left", "--set", "alpha"], "NAME=VALUE"),
        (["mine", "2024 shop.csv", "--target", "left", "--max-rules", "0"], "max_rules is 0"),
        (["query", "DROP TABLE t"], "read-only"),
        (["models", "absent"], "'absent'"),
        (["models", "--workspace", "2024 shop.csv"], "2024 shop.csv"),
        (["serve", "--data-dir", "absent"], "not a folder"),
    ],
)
def test_an_error_is_one_message(run, arguments, message):
    code, text, error = run(*arguments)
    assert (code, text) == (1, "")
    assert message in error and "Traceback" not in error


class EndsTheProcess:
    def __reduce__(self):
        return os._exit, (9,)


def test_a_model_that_ends_its_process_gives_a_message(run, tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(EndsTheProcess()))
    code, _, error = run(
        "mine", "2024 shop.csv", "--target", "left", "--model", "model.pkl", "--allow-pickle"
    )
    assert code == 1 and "damaged model file" in error


@pytest.mark.parametrize("engine", ["sequential", "scorecard"])
def test_only_a_ranking_is_compared_with_the_models_average_precision(run, engine):
    text = " ".join(run("mine", "2024 shop.csv", "--target", "left", "--engine", engine)[1].split())
    assert "Together they flag" in text
    assert ("average precision" in text.partition("Together they flag")[2]) == (engine == "scorecard")


def test_mine_a_condition_split_by_time(run):
    options = ["--target", '"left" = 0', "--time-column", "age", "--max-rules", "1"]
    code, text, _ = run("mine", "2024 shop.csv", *options)
    assert code == 0 and "positive class is True" in text and "Test is the rows with 'age' from" in text


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [(["--target", "left"], "gives the target away"), (["--score-column", "risk"], NO_LABELS_NOTE)],
)
def test_mine_warns_once(run, arguments, warning):
    rows = pd.read_csv("2024 shop.csv")
    rows.assign(risk=rows["left"] * 0.8 + 0.1).to_csv("leaky.csv", index=False)
    code, out, _ = run("mine", "leaky.csv", "--engine", "sequential", *arguments)
    assert (code, out.count(warning)) == (0, 1)


def test_an_order_is_one_line_of_csv(run):
    mine = ["mine", "2024 shop.csv", "--target", "left", "--engine", "ripper", "--name", "shop"]
    assert run(*mine, "--ordered", f'{MARKUP}=b, c,[red]a,"d, e"')[0] == 0
    [model] = json.loads(run("models", "shop", "--json")[1])["models"]
    assert model["ordered_columns"] == {MARKUP: ["b", "c", "[red]a", "d, e"]}


def test_an_error_names_the_option_and_leaves_the_users_text_alone(run):
    mine = ["mine", "2024 shop.csv", "--name", "shop", "--engine", "ripper", "--target"]
    assert run(*mine, "left")[0] == 0
    assert "pass --replace to" in run(*mine, "age > 40")[2]
    assert run("score", "shop", "2024 shop.csv", "--batch", "may")[0] == 0
    assert "Pass --confirm to" in run("remove", "shop")[2]
    assert "'replace=True'" in run("models", "replace=True")[2]


def test_every_command_ends_when_its_reader_has_gone(run):
    mine = ["mine", "2024 shop.csv", "--name", "shop", "--engine", "ripper", "--target", "left"]
    assert run(*mine)[0] == 0
    commands = [
        mine,
        ["query", "SELECT 1"],
        ["models", "--json"],
        ["explain", "shop", "0"],
        ["export", "shop", "json", "-o", "-"],
        ["remove", "absent"],
    ]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        for command in commands:
            line = [sys.executable, "-m", "rulewood_server", *command]
            assert subprocess.run(line, stdout=closed, stderr=closed, timeout=60).returncode == 1, command


def test_the_command_prints_the_cells_that_python_does(run, tmp_path):
    text = run("mine", "2024 shop.csv", "--target", "left", "--name", "shop", "--engine", "scorecard")[1]
    result = Workspace(tmp_path / "workspace").get_rules("shop", engine="scorecard")
    test = result.rulesets[0].rules[0].test
    for shown in (text, str(result)):
        assert f"{test.tp / test.support:.1%}" in shown and f"({test.tp}/{test.support})" in shown
        assert "reliable" in shown and "Test rate" in shown and "Together they flag" in shown
