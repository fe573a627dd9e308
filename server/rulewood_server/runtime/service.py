"""What the tools of one server share, whatever the transport."""

import threading
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path

from rulewood_server.runtime.jobs import SharedJobs
from rulewood_server.runtime.paths import DataFolders
from rulewood_server.runtime.workers import MINING, QUERIES, SPARE, Worker
from rulewood_sql.workspace import Workspace


class Service:
    def __init__(
        self,
        folder: Path,
        data_folders: Sequence[Path],
        *,
        allow_pickle: bool,
        wait_s: float,
        spark: str | None = None,
    ) -> None:
        Workspace.check(folder)
        self.folder = folder
        if not data_folders:
            data_folders = [folder / "inbox"]
            data_folders[0].mkdir(parents=True, exist_ok=True)
        self.data_folders = DataFolders(data_folders, has_spark=bool(spark))
        self.allow_pickle = allow_pickle
        self.wait_s = wait_s
        self._spark = spark
        self.mining = SharedJobs(Worker(folder, MINING, spark), Worker(folder, SPARE, spark))
        self.queries = SharedJobs(Worker(folder, QUERIES))

    @cached_property
    def workspace(self) -> Workspace:
        """For quick reads only. Everything that writes, or may crash, goes to a worker."""
        return Workspace(self.folder, repair=False, spark=self._spark)

    def warm(self) -> None:
        """Load, in the background, what the first calls would otherwise wait for."""
        self.mining.worker.warm()
        self.queries.worker.warm()
        threading.Thread(target=import_module, args=["rulewood_sql.operations.get_rules"]).start()

    def close(self) -> None:
        self.mining.close()
        self.queries.close()
