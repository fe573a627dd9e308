"""A real MCP client, talking to `rulewood serve` over stdio."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters


class Session:
    """The client, callable from plain tests."""

    def __init__(self, portal, client, workspace):
        self.portal, self.client, self.workspace = portal, client, workspace

    def start(self, tool, on_progress=None, **arguments):
        return self.portal.start_task_soon(
            partial(self.client.call_tool, tool, arguments, progress_callback=on_progress)
        )

    def once(self, tool, **arguments):
        result = self.start(tool, **arguments).result()
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def call(self, tool, **arguments):
        while (answer := self.once(tool, **arguments)).get("status") == "running":
            pass
        return answer

    def refusal(self, tool, **arguments):
        result = self.start(tool, **arguments).result()
        assert result.is_error, result.content[0].text
        return result.content[0].text

    def rows(self, sql):
        return self.call("query", sql=sql, max_rows=1000)["rows"]


@contextmanager
def serving(workspace, *options, mode="auto"):
    command = ["-m", "rulewood_server", "serve", "--workspace", str(workspace), *map(str, options)]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, mode=mode)) as client,
    ):
        yield Session(portal, client, workspace)


def write_shop(path):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"age": generator.integers(18, 80, 600), "spend": generator.integers(0, 500, 600)})
    rows["left"] = ((rows["age"] < 35) ^ (generator.random(600) < 0.05)).astype(int)
    rows.to_csv(path, index=False)
    return rows


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_shop(folder / "shop.csv")
    return folder


@pytest.fixture(scope="module")
def session(tmp_path_factory, data):
    with serving(tmp_path_factory.mktemp("workspace"), "--data-dir", data) as session:
        session.call("add_model", name="shop", data="shop.csv", target="left")
        yield session


@pytest.fixture(scope="module")
def telco(shared_data, data):
    shutil.copy(shared_data / "telco-as-published.csv", data / "telco.csv")
    published = pd.read_csv(data / "telco.csv")
    published[:5000].to_csv(data / "telco-train.csv", index=False)
    published[5000:].to_csv(data / "telco-test.csv", index=False)
    X = published.drop(columns=["customerID", "Churn"])[:5000]
    X["TotalCharges"] = pd.to_numeric(X["TotalCharges"], errors="coerce")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1).fit(X, published["Churn"][:5000])
    model.booster_.save_model(data / "telco.txt")


@pytest.mark.parametrize(
    ("name", "arguments", "bases"),
    [
        ("trained", {"data": "telco.csv"}, ["split", "split"]),
        ("saved", {"data": "telco.csv", "model_file": "telco.txt"}, ["split", "split_model_may_have_seen"]),
        (
            "held",
            {"data": "telco-train.csv", "model_file": "telco.txt", "holdout": "telco-test.csv"},
            ["provided", "provided"],
        ),
    ],
)
def test_from_a_file_to_checked_rules_in_sql(session, telco, name, arguments, bases):
    assert session.call("add_model", name=name, target="Churn", **arguments)["action"] == "added"
    assert session.call("add_model", name=name, target="Churn", **arguments)["action"] == "unchanged"
    cards = {}
    for kind, basis in zip(("business", "model"), bases, strict=True):
        answer = session.call("get_rules", model=name, kind=kind)
        again = session.call("get_rules", model=name, kind=kind)
        assert (answer["cached"], again["cached"], again["rulesets"]) == (False, True, answer["rulesets"])
        assert len(json.dumps(answer, separators=(",", ":"))) < 16_000
        assert session.rows(answer["example_query"])
        for ruleset in answer["rulesets"]:
            assert (ruleset["kind"], ruleset["target_class"]) == (kind, "Yes")
            assert ruleset["holdout_basis"] == basis
            verdicts = {rule["reliable"] for rule in ruleset["rules"]}
            assert verdicts == {None} if basis == "split_model_may_have_seen" else True in verdicts
            cards |= {rule["rule_id"]: rule["test"] for rule in ruleset["rules"]}

    join = f"""
        SELECT rule_id, count(*), count(*) FILTER (Churn = 'Yes')
        FROM {name}__rules_fired JOIN {name}__rules USING (rule_id) JOIN {name}__rows USING (row_id)
        WHERE split = 'test' GROUP BY ALL ORDER BY ALL"""
    joined = session.rows(join)
    counted = {rule_id: (support, tp) for rule_id, support, tp in joined}
    for rule_id, test in cards.items():
        assert counted.get(rule_id, (0, 0)) == (test["support"], test["tp"])
    for rule_id, where in session.rows(f"SELECT rule_id, sql FROM {name}__rules"):
        [[support]] = session.rows(f"SELECT count(*) FROM {name}__rows WHERE _split = 'test' AND {where}")
        assert support == counted.get(rule_id, (0, 0))[0]

    reader = (
        "import duckdb, json, sys; "
        "print(json.dumps(duckdb.connect(sys.argv[1], read_only=True).execute(sys.argv[2]).fetchall()))"
    )
    seen = subprocess.check_output([sys.executable, "-c", reader, session.workspace / "rules.duckdb", join])
    assert json.loads(seen) == joined


def test_the_tool_list_is_lean(session):
    tools = session.portal.call(session.client.list_tools).tools
    assert {tool.name for tool in tools if tool.annotations.read_only_hint} == {
        "list_models",
        "query",
        "explain_row",
        "inspect_tree",
    }
    assert len(tools) == 12 and all(tool.description for tool in tools)
    listed = json.dumps(
        [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools], separators=(",", ":")
    )
    assert len(listed) < 13_000
    assert '"title"' not in listed and '"null"' not in listed
    assert len(session.client.instructions) < 2000


def test_nothing_heavy_is_imported_before_the_tools_are_listed():
    program = "import sys, rulewood_server.cli.main, rulewood_server.serving.server; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pandas", "numpy", "duckdb", "numba", "sqlglot", "sklearn", "jinja2"} & set(imported)


def test_a_book_is_saved_from_a_file_of_the_data_folder_and_edited(session, data, tmp_path):
    session.call("add_model", name="booked", data="shop.csv", target="age < 30")
    for folder in (data, tmp_path):
        (folder / "book.sql").write_text("-- high\n_score > 0.9;\n-- low\n_score < 0.1;")
    book = {"model": "booked", "name": "live"}
    assert "outside the data folders" in session.refusal(
        "save_rules", **book, file=str(tmp_path / "book.sql")
    )
    assert session.call("save_rules", **book, file="book.sql")["n_rules"] == 2
    rules = json.dumps([{"name": "low", "action": "allow"}])
    saved = session.call("save_rules", **book, from_ruleset="live", rules=rules, order="2")
    assert [(rule["name"], rule.get("action")) for rule in saved["rules"]] == [
        ("low", "allow"),
        ("high", None),
    ]
    (data / "book.sql").unlink()
    session.call("remove_model", name="booked", confirm=True)


def test_list_models_shows_the_files(session, data):
    listed = session.call("list_models", name="shop")
    assert [model["name"] for model in listed["models"]] == ["shop"]
    [folder] = listed["data_folders"]
    assert folder["folder"] == str(data) and "shop.csv" in folder["files"]


def test_progress_rises(session):
    heard = []

    async def listen(progress, total, message):
        heard.append(progress)

    session.call("get_rules", on_progress=listen, model="shop", settings={"seed": 7})
    assert len(heard) > 1 and heard == sorted(set(heard))


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("get_rules", {"model": "shop", "max_rule": 3}, "no argument 'max_rule'. Did you mean 'max_rules'?"),
        ("get_rules", {"model": "shop", "alpha": 0.1}, "inside 'settings'"),
        ("get_rules", {"model": "shop", "settings": {"alfa": 0.1}}, "Did you mean 'alpha'?"),
        (
            "get_rules",
            {"model": "shop", "settings": {"alpha": 2}},
            "alpha is 2, but it should be less than 0.5.",
        ),
        ("get_rules", {"model": "shop", "max_rules": 2, "settings": {"max_rules": 3}}, "twice"),
        ("get_rules", {"model": "shop", "engine": "magic"}, "'sequential'"),
        ("get_rules", {"model": "shop", "kind": "x"}, "'business', 'model', 'errors' or 'change'"),
        ("get_rules", {"model": "shop", "settings": {"wilson": 3, "alpha": 0.1}}, "wilson"),
        ("get_rules", {"model": "shpo"}, "'shop'"),
        ("get_rules", {}, "'model' is required"),
        ("add_model", {"name": "new", "data": "shap.csv", "target": "left"}, "Did you mean 'shop.csv'?"),
        ("add_model", {"name": "new", "data": "shop.csv", "target": "lef"}, "'left'"),
        ("add_model", {"name": "../new", "data": "shop.csv", "target": "left"}, "name"),
        (
            "add_model",
            {"name": "new", "data": "shop.csv", "target": "left", "allow_pickle": True},
            "no argument",
        ),
        ("query", {"sql": "DROP TABLE shop__rows"}, "read-only"),
        ("query", {"sql": "FROM shop_rows"}, "Did you mean 'shop__rows'?"),
        ("inspect_tree", {"model": "shop", "tree": 9999}, "no tree 9999"),
        ("inspect_tree", {"model": "shop", "node": -1}, "no node -1"),
        ("inspect_tree", {"model": "shop", "page": 99}, "The last is 1"),
        ("mine", {}, "'get_rules'"),
    ],
)
def test_a_wrong_call_says_why_and_changes_nothing(session, tool, arguments, message):
    before = session.call("list_models")
    refusal = session.refusal(tool, **arguments)
    assert message in refusal and len(refusal) < 700 and "fault in Rulewood" not in refusal
    assert session.call("list_models") == before


@pytest.mark.parametrize("argument", ["data", "holdout", "model_file"])
def test_files_outside_the_data_folders_are_refused(session, tmp_path, argument):
    write_shop(tmp_path / "private.csv")
    arguments = {"name": "new", "data": "shop.csv", "target": "left", argument: str(tmp_path / "private.csv")}
    assert "outside the data folders" in session.refusal("add_model", **arguments)
    assert "never a file" in session.refusal("query", sql=f"FROM '{tmp_path}/private.csv'")


class Calls:
    """When unpickled, calls a function."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_pickle_is_not_loaded(session, data, tmp_path):
    (data / "model.pkl").write_bytes(pickle.dumps(Calls(os.mkdir, str(tmp_path / "loaded"))))
    refusal = session.refusal("add_model", name="new", data="shop.csv", target="left", model_file="model.pkl")
    assert "pickle" in refusal and not (tmp_path / "loaded").exists()


def test_a_damaged_model_is_an_error_and_the_server_lives_on(session, data):
    rows = pd.read_csv(data / "shop.csv")
    text = lightgbm.train(
        {"objective": "binary", "verbose": -1}, lightgbm.Dataset(rows[["age"]], rows["left"]), 5
    )
    (data / "cut.txt").write_text(text.model_to_string()[:900])
    assert "model" in session.refusal(
        "add_model", name="new", data="shop.csv", target="left", model_file="cut.txt"
    )
    assert session.call("get_rules", model="shop")["rulesets"][0]["rules"]


def test_cancelling_frees_the_worker(session):
    endless = session.start("query", sql="SELECT sleep_ms(600_000)")
    with pytest.raises(TimeoutError):
        endless.result(0.3)
    endless.cancel()
    # Were it not stopped, this would wait until the time limit, twice as long as is allowed here.
    assert session.start("query", sql="SELECT 1").result(15).structured_content["rows"] == [[1]]


def test_cancelling_stops_mining_and_the_server_works_on(session, data):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(generator.random((4000, 20))).add_prefix("x")
    rows["y"] = (rows.sum(axis=1) > 10).astype(int)
    rows.to_parquet(data / "slow.parquet")
    session.call("add_model", name="slow", data="slow.parquet", target="y")
    started = threading.Event()

    async def listen(progress, total, message):
        if progress > 0:
            started.set()

    settings = {"effort": 100, "max_rules": 200, "max_conditions": 12}
    mining = session.start("get_rules", on_progress=listen, model="slow", settings=settings)
    assert started.wait(60) and mining.cancel()
    # Jobs run in order, so the cancelled one would have published its rules before this one ends.
    assert session.call("get_rules", model="shop", settings={"seed": 11})["cached"] is False
    assert session.call("list_models", name="slow")["models"][0]["rulesets"] == []
    assert session.rows("SELECT count(*) FROM slow__rows") == [[4000]]


def test_inspect_tree_pages_through_the_imported_model(session, data):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.random((1500, 6))).add_prefix("x")
    y = (generator.random(1500) < 0.3).astype(int)
    settings = {"objective": "binary", "num_leaves": 120, "min_data_in_leaf": 2, "verbose": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y), 2)
    booster.save_model(data / "deep.txt")
    X.assign(y=y).to_parquet(data / "deep.parquet")
    session.call("add_model", name="deep", data="deep.parquet", target="y", model_file="deep.txt")

    def pages(**arguments):
        page = 1
        while page:
            answer = session.call("inspect_tree", model="deep", tree=1, page=page, **arguments)
            assert len(json.dumps(answer, separators=(",", ":"))) < 7000 and answer["imported"]
            page = answer["next_page"]
            assert not page or f"page={page}" in answer["message"]
            yield answer

    nodes = [node for answer in pages() for node in answer["nodes"]]
    assert sorted(node["node"] for node in nodes) == list(range(239))
    leaves = [node for node in nodes if "split" not in node]
    outputs = sorted(booster.get_leaf_output(1, leaf) for leaf in range(120))
    assert sorted(leaf["value"] for leaf in leaves) == pytest.approx(outputs)
    first, *_ = pages(node=leaves[0]["node"])
    assert first["path"][-1]["node"] == leaves[0]["node"] and first["ranges"] and first["neighbours"]


def test_running_rejoining_and_a_crash_with_an_older_client(tmp_path):
    with serving(tmp_path, "--wait", 0.02, "--allow-pickle", mode="legacy") as session:
        write_shop(tmp_path / "inbox/shop.csv")
        (tmp_path / "inbox/exits.pkl").write_bytes(pickle.dumps(Calls(os._exit, 9)))
        shop = {"name": "shop", "data": "shop.csv", "target": "left"}
        with pytest.raises(AssertionError, match=r"died during add_model \(exit code 9\)"):
            session.call("add_model", **shop, model_file="exits.pkl")
        assert session.once("add_model", **shop)["status"] == "running"
        assert session.rows("SELECT 1") == [[1]]
        assert session.call("add_model", **shop)["action"] == "added"


def test_a_condition_as_the_target_with_marked_rows(session):
    arguments = {"name": "marked", "data": "shop.csv", "target": "spend > 400", "split_column": "left"}
    assert "test_value" in session.refusal("add_model", **arguments)
    assert session.call("add_model", **arguments, test_value=1)["model"]["split_column"] == "left"
    wrong = "(_split = 'test') <> (\"left\" = 1) OR _label <> (spend > 400)"
    assert session.rows(f"SELECT count(*) FROM marked__rows WHERE {wrong}") == [[0]]


def test_a_book_is_saved_reviewed_and_removed(session, data):
    session.call("add_model", name="booked", data="shop.csv", target="left")
    (data / "book.csv").write_text("name,where\nyoung,age < 35\nyounger,age < 25\n")
    assert session.call("save_rules", model="booked", name="live", file="book.csv")["version"] == 1
    review = session.call("review_rules", model="booked", ruleset_id="live")
    assert {rule["name"]: rule["advice"] for rule in review["rules"]} == {
        "young": "keep",
        "younger": "retire",
    }
    alerts = sum(side["alerts"] for side in review["whole"].values())
    assert alerts == (pd.read_csv(data / "shop.csv")["age"] < 35).sum()
    assert session.call("remove_model", name="booked", book="live", confirm=True)["n_books"] == 1
    assert "live" in session.refusal("review_rules", model="booked", ruleset_id="live")
    session.call("remove_model", name="booked")
