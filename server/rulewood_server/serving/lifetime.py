"""How a server ends, whatever the transport."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from rulewood_server.runtime.service import Service
from rulewood_server.serving.logs import log, private_stderr


@contextmanager
def serving(service: Service) -> Iterator[None]:
    """Log safely, and end the workers when the block ends or a signal asks to stop."""
    # Unlike an Event, this may be used from a signal handler.
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.put(received))
    threading.Thread(target=_stop_on_signal, args=(signals, service), daemon=True).start()
    with private_stderr():
        try:
            yield
        except Exception:
            log.exception("failed")
            raise SystemExit(1) from None
        finally:
            # The SDK gives the real stdout back, and anything still buffered would land on the wire at exit.
            os.dup2(2, 1)
            service.close()


def _stop_on_signal(signals: SimpleQueue[int], service: Service) -> None:
    name = signal.Signals(signals.get()).name
    try:
        service.close()
        log.info("stopped by %s", name)
    finally:
        # An ordinary exit would wait for the thread that reads stdin, and for clients' open streams.
        # Only the workers write to the workspace, so nothing is left to save.
        os._exit(0)
