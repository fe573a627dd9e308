"""Forks a writer for each line of input, kills it inside the phase that the line names, and says where it was.

A writer makes the calls that a server's worker makes. Forking spares each the seconds of its imports.
"""

import json
import os
import random
import signal
import sys
import time
import traceback
from pathlib import Path

# DuckDB's threads do not survive a fork, so only its library is loaded here.
import duckdb
import lightgbm  # noqa: F401

from rulewood import mine_rules
from rulewood_sql import Workspace
from rulewood_sql.operations import add_model, get_rules, save_rules, score_data, test_rule  # noqa: F401
from tests.sql.helpers import customers, fit_lightgbm

PHASES = ("adding", "mining", "publishing", "renaming", "batch", "rule", "book")


def write(folder, name, phase, number, say):
    workspace = Workspace(folder)
    if phase == "adding":
        say("in")
        workspace.add_model(f"{name}_added", customers(100 + number), "churn", replace=True)
    elif phase == "batch":
        say("in")
        workspace.score_data(name, customers(30, number), f"b{number}")
    elif phase == "rule":
        say("in")
        workspace.test_rule(name, f"charge > {40 + number / 4}", keep=True)
    elif phase == "book":
        say("in")
        workspace.save_rules(name, "live", [{"name": "dear", "where": f"charge > {40 + number / 4}"}])
    else:
        if phase == "renaming":
            rename, target = Path.replace, random.choice(["rules.duckdb", "catalog.json"])

            def pausing(path, to):
                if to.name == target:
                    say("in")
                    time.sleep(60)
                return rename(path, to)

            Path.replace = pausing
        words = {
            "mining": {"Loading the rows": "in", "Publishing the rules": "out"},
            "publishing": {"Publishing the rules": "in", "Published": "out"},
        }.get(phase, {})
        workspace.get_rules(
            name,
            engine="sequential",
            seed=number,
            progress=lambda step, _: step in words and say(words[step]),
        )
    say("acknowledged")
    time.sleep(60)


def kill_one(folder, name, phase, number, delay):
    """With no delay, the kill comes straight after the call has returned."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            write(folder, name, phase, number, lambda word: os.write(writing, f"{word}\n".encode()))
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    os.close(writing)
    with open(reading) as words:
        said, start = [words.readline()], time.monotonic()
        if delay is None:
            said.append(words.readline())
        else:
            time.sleep(delay)
        took = time.monotonic() - start
        if said[-1] == "out\n":
            said.append(words.readline())
        os.kill(child, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return {"said": "".join([*said, words.read()]).split(), "code": code, "took": took}


def main():
    duckdb.default_connection().close()
    table = customers(200)
    mine_rules(fit_lightgbm(table, n_jobs=1), table[["tenure", "charge", "plan"]], table["churn"])
    for line in sys.stdin:
        print(json.dumps(kill_one(*json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
