"""Two real servers on one workspace."""

import os
import pickle
import re
import signal
import sys
import threading
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from rulewood import RulewoodError
from rulewood.models import builder, load_model_file, read_model
from rulewood.models.files import MAX_MODEL_BYTES
from rulewood_server.runtime.workers import MINING, Worker
from tests.server.serving.test_mcp import Calls, serving, write_shop

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and limits memory")

SHOP = {"name": "new", "data": "shop.csv", "target": "left"}
SLOW = {"effort": 100, "max_rules": 200, "max_conditions": 12}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_shop(folder / "shop.csv")
    rows = pd.DataFrame(np.random.default_rng(0).random((4000, 20))).add_prefix("x")
    rows.assign(y=(rows.sum(axis=1) > 10).astype(int)).to_parquet(folder / "slow.parquet")
    return folder


@pytest.fixture(scope="module")
def servers(tmp_path_factory, data):
    options = tmp_path_factory.mktemp("workspace"), "--data-dir", data
    with serving(*options) as one, serving(*options) as other:
        one.call("add_model", name="shop", data="shop.csv", target="left")
        other.call("add_model", name="slow", data="slow.parquet", target="y")
        yield one, other


def start_mining(session):
    started = threading.Event()

    async def listen(progress, total, message):
        if progress > 0:
            started.set()

    mining = session.start("get_rules", on_progress=listen, model="slow", settings=SLOW)
    assert started.wait(120)
    return mining


def test_twenty_equal_requests_mine_once(servers):
    mined_by = set()

    def ask(session):
        async def listen(progress, total, message):
            if message.startswith(("Mining", "Mined")):
                mined_by.add(id(session))

        return session.start("get_rules", on_progress=listen, model="shop")

    answers = [call.result().structured_content for call in [ask(session) for session in servers * 10]]
    assert all(answer["rulesets"] == answers[0]["rulesets"] != [] for answer in answers)
    assert len(mined_by) == 1
    assert {all(answer["cached"] for answer in answers[first::2]) for first in (0, 1)} == {True, False}


def test_quick_calls_answer_while_mining_runs(servers):
    session = servers[0]
    for max_rules in (1, 2):
        session.call("get_rules", model="shop", max_rules=max_rules)
    # Pausing its worker holds the mining job for as long as the other calls take.
    mining = start_mining(session)
    worker = mining_worker(session)
    os.kill(worker, signal.SIGSTOP)
    try:
        assert session.once("get_rules", model="shop", max_rules=2)["cached"]
        assert session.once("get_rules", model="shop", max_rules=1)["replaced"]
        assert session.once("test_rule", model="shop", where="age < 30", keep=True)["rule_id"]
        assert session.once("export_rules", model="shop", format="csv")
        assert session.rows("SELECT count(*) FROM shop__rows") == [[600]]
    finally:
        os.kill(worker, signal.SIGKILL)
    assert re.search("died during get_rules|Still working", mining.result().content[0].text)
    assert session.call("get_rules", model="shop", max_rules=3)["rulesets"]
    assert session.rows("SELECT count(*) FROM shop__rules WHERE engine = 'manual'") == [[1]]


def descendants(pid):
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, file.read_text().split()):
            yield child
            yield from descendants(child)


def mining_worker(session):
    """Of this test's own processes, the one that holds a request's lock."""
    locks = (session.workspace / "tmp").resolve()
    [pid] = {
        pid
        for pid in descendants(os.getpid())
        for link in Path(f"/proc/{pid}/fd").iterdir()
        if Path(os.path.realpath(link)).parent == locks
    }
    return pid


def test_a_killed_server_frees_its_locks_and_keeps_what_it_acknowledged(servers, data):
    other, before = servers[1], set(descendants(os.getpid()))
    with serving(other.workspace, "--data-dir", data) as victim:
        victim.call("score_data", model="shop", data="shop.csv", batch="again")
        mining = start_mining(victim)
        worker = mining_worker(victim)
        [server] = [pid for pid in set(descendants(os.getpid())) - before if worker in descendants(pid)]
        os.kill(server, signal.SIGKILL)
        assert mining.exception(30)
    assert other.rows("SELECT count(*) FROM shop__rows WHERE _split = 'again'") == [[600]]
    assert start_mining(other).cancel()


@pytest.fixture(scope="module")
def model_files(data):
    import skops.io
    import xgboost

    rows = pd.read_csv(data / "shop.csv")
    X, y = rows[["age", "spend"]], rows["left"]
    light = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1).fit(X, y).booster_
    extreme = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(X, y).get_booster()
    return {
        "lightgbm": light.model_to_string().encode(),
        "xgboost json": bytes(extreme.save_raw("json")).replace(b",", b",\n"),
        "xgboost ubj": bytes(extreme.save_raw("ubj")),
        "skops": skops.io.dumps(RandomForestClassifier(2, max_depth=3, random_state=0).fit(X, y)),
    }


def add(session, data, content):
    (data / "model").write_bytes(content)
    result = session.start(
        "add_model", **SHOP, model_file="model", model_saw_rows=False, replace=True
    ).result()
    assert "fault in Rulewood" not in result.content[0].text
    return result


def assert_damage_is_refused(session, data, content, is_text):
    assert not add(session, data, content).is_error
    middle = len(content) // 2
    for damaged in (b"", content[:40], content[:middle], content[:-9], content[:60] + content[middle:]):
        assert add(session, data, damaged).is_error
    converted = add(session, data, content.replace(b"\n", b"\r\n"))
    assert not (is_text and converted.is_error)
    assert converted.is_error or converted.structured_content["action"] == "unchanged"
    assert add(session, data, content).structured_content["action"] == "unchanged"


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost json", "xgboost ubj", "skops"])
def test_damaged_model_files(servers, data, model_files, kind):
    assert_damage_is_refused(servers[0], data, model_files[kind], kind in ("lightgbm", "xgboost json"))


@pytest.mark.parametrize("kind", ["cbm", "json"])
def test_damaged_catboost_files(servers, data, kind):
    catboost, rows = pytest.importorskip("catboost"), pd.read_csv(data / "shop.csv")
    model = catboost.CatBoostClassifier(iterations=3, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(rows[["age", "spend"]], rows["left"]).save_model(str(data / "cat"), format=kind)
    assert_damage_is_refused(servers[0], data, (data / "cat").read_bytes(), kind == "json")


def test_names_that_are_no_identifiers(servers):
    for name in ("../up", "a b", 'a"; DROP TABLE shop__rows; --', "a__rows", "é", "a\n", "x" * 49):
        assert "cannot name a model" in servers[0].refusal("add_model", **SHOP | {"name": name})
    assert "'name' is required" in servers[0].refusal("add_model", **SHOP | {"name": ""})
    assert "Shorten it" in servers[0].refusal("query", sql="SELECT 1" + " " * 100_000)


def test_a_worker_under_a_memory_cap_refuses_and_lives_on(tmp_path, data, model_files):
    text, file = model_files["lightgbm"], tmp_path / "model"
    role = replace(MINING, memory_limit_bytes=2 << 30, load_limit_s=3, preload=())
    with Worker(tmp_path / "workspace", role) as worker:

        def refused(cause):
            with pytest.raises(RulewoodError, match=cause):
                worker.call(
                    "add_model", **SHOP | {"data": data / "shop.csv"}, model_file=file, allow_pickle=True
                )

        with file.open("wb") as sparse:
            sparse.truncate(MAX_MODEL_BYTES + 1)
        refused("the limit is 4 GiB")
        for content, cause in [
            (text.replace(b"num_class=1", b"num_class=2000000000"), "2,000,000,000 classes"),
            (text.replace(b"\nTree=0", b"\nTree=0" * 200_000), "200,002 trees"),
            (pickle.dumps(Calls(bytearray, 3 << 30)), "ran out of memory"),
            (pickle.dumps(Calls(time.sleep, 600)), "stopped after 3 s"),
        ]:
            file.write_bytes(content)
            refused(cause)
        assert worker.call("list_models").models == []


def test_nodes_and_unpacked_bytes_are_limited(tmp_path, data, model_files, monkeypatch):
    with zipfile.ZipFile(tmp_path / "packed", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("schema.json", bytes(1 << 20))
    (tmp_path / "forest").write_bytes(model_files["skops"])
    forest = load_model_file(tmp_path / "forest")
    monkeypatch.setattr(builder, "MAX_NODES", 5)
    with pytest.raises(RulewoodError, match="nodes, and the limit is 5"):
        read_model(forest, pd.read_csv(data / "shop.csv")[["age", "spend"]])
    monkeypatch.setattr("rulewood.models.files.MAX_MODEL_BYTES", 1 << 19)
    with pytest.raises(RulewoodError, match="1,048,576 bytes"):
        load_model_file(tmp_path / "packed")
