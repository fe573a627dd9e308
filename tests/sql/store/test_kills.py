import json
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rulewood_sql import Workspace
from rulewood_sql.store.book_files import stored_rules
from rulewood_sql.store.folder import Store
from tests.sql.helpers import customers, read
from tests.sql.store.victims import PHASES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the writers are forked")

NAMES = ("a", "b")
ROUNDS = 10
# One statement sees one state: in it, each rule's fired rows match its numbers, and each batch is whole.
HALF_WRITTEN = """
    SELECT rule_id FROM {0}__rules FULL JOIN (
        SELECT rule_id, count(*) AS n FROM {0}__rules_fired WHERE split = 'train' GROUP BY 1
    ) USING (rule_id) WHERE coalesce(n, 0) IS DISTINCT FROM train_support
    UNION ALL SELECT _split FROM {0}__rows GROUP BY 1 HAVING count(*) NOT IN (30, 100)
"""


def assert_kept(folder, name, phase, number):
    catalog = Store(folder).catalog()
    if phase == "adding":
        assert Store(folder).record(catalog.entry(f"{name}_added")).n_rows == 100 + number
    elif phase == "batch":
        assert catalog.entry(name).batch(f"b{number}")
    elif phase == "rule":
        kept = stored_rules(Store(folder), catalog.entry(name).book("manual"))
        assert f"charge > {40 + number / 4}" in [rule.where for rule in kept]
    elif phase == "book":
        book = catalog.entry(name).book("live")
        versions = [stored_rules(Store(folder), book, n + 1) for n in range(len(book.versions))]
        assert f"charge > {40 + number / 4}" in [rule.where for [rule] in versions]
    else:
        assert number in [each.config.growth.seed for each in Workspace(folder, repair=False).rulesets(name)]


def kill_writers(folder, name, is_long):
    """The kills that landed inside each phase, and the calls that were acknowledged.

    The short form leaves a phase alone once a kill has landed in it, or two in a renaming, which has two files.
    """
    inside, acknowledged, took, chance = Counter(), [], {}, random.Random(name)
    with subprocess.Popen(
        [sys.executable, "-m", "tests.sql.store.victims"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[3],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
    ) as parent:
        for number, phase in enumerate(PHASES * ROUNDS, 1):
            if inside[phase] >= 1 + (phase == "renaming") and not is_long:
                continue
            # The first call of each phase runs to its end, which shows how long the phase is.
            delay = took[phase] * chance.random() * 0.8 if phase in took else None
            order = [str(folder), name, phase, number, 0 if phase == "renaming" else delay]
            print(json.dumps(order), file=parent.stdin, flush=True)
            ended = json.loads(parent.stdout.readline())
            assert ended["code"] == -9 and ended["said"][0] == "in", (phase, ended)
            if "acknowledged" in ended["said"]:
                took[phase] = ended["took"]
                acknowledged.append((phase, number))
                assert_kept(folder, name, phase, number)
            elif "out" not in ended["said"]:
                inside[phase] += 1
    return inside, acknowledged


def test_kills_lose_nothing_and_show_nothing_half_written(tmp_path, is_long):
    workspace, over = Workspace(tmp_path), threading.Event()
    for seed, name in enumerate(NAMES):
        workspace.add_model(name, customers(200, seed=1000 + seed), "churn")
    check = " UNION ALL ".join(HALF_WRITTEN.format(name) for name in NAMES)

    def keep_reading():
        reads = 0
        while not over.wait(0.1):
            assert read(workspace, check) == []
            reads += 1
        return reads

    with ThreadPoolExecutor(3) as threads:
        reader = threads.submit(keep_reading)
        try:
            outcomes = list(threads.map(kill_writers, [tmp_path] * 2, NAMES, [is_long] * 2))
        finally:
            over.set()
    assert reader.result() > 5 and len(PHASES) * ROUNDS * len(NAMES) >= 100
    inside = sum((kills for kills, _ in outcomes), Counter())
    assert all(inside[phase] >= (4 if is_long else 2) for phase in PHASES), inside

    repaired, store = Workspace(tmp_path), Store(tmp_path)
    catalog = store.catalog()
    assert store.shows(catalog) and not store.has_leftovers(catalog) and not repaired.list_models().notes
    assert read(repaired, check) == []
    for name, (_, acknowledged) in zip(NAMES, outcomes, strict=True):
        assert catalog.find(f"{name}_added")
        for phase, number in acknowledged:
            if phase in ("batch", "rule", "book"):
                assert_kept(tmp_path, name, phase, number)
        entry = catalog.entry(name)
        splits = {row["_split"] for row in read(repaired, f"SELECT DISTINCT _split FROM {name}__rows")}
        assert splits == {"train", "test", *(batch.name for batch in entry.batches)}
        assert len(read(repaired, f"FROM {name}__rules WHERE engine = 'manual'")) == entry.n_manual_rules
        assert len(repaired.rulesets(name)) == len(entry.published) == 3
