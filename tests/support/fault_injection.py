"""Runs the real `worker` command, and injects a fault at an exact point.

    python -m tests.support.fault_injection KILL before ShardStateStore.clear_outboxes 3

sends the worker that signal at the third call. BUG raises an exception there instead.
"""

import itertools
import os
import signal
import sys

from broadstreet.cli import main
from broadstreet.kafka.consumer_group import GroupConsumer
from broadstreet.pipeline.event_publisher import EventPublisher
from broadstreet.pipeline.ingester import Ingester
from broadstreet.pipeline.scorer import Scorer
from broadstreet.store.journal import Journal
from broadstreet.store.risk_view import RiskView
from broadstreet.store.shard_state import ShardStateStore
from broadstreet.store.windows import WindowStore

CLASSES = {
    each.__name__: each
    for each in (
        EventPublisher,
        GroupConsumer,
        Ingester,
        Journal,
        RiskView,
        Scorer,
        ShardStateStore,
        WindowStore,
    )
}


def inject_fault(fault, phase, target, call_number):
    """Cause `fault` in `phase` ("before" or "after") of call `call_number` of method `target`."""
    class_name, method_name = target.split(".")
    method, call_numbers = getattr(CLASSES[class_name], method_name), itertools.count(1)

    def trigger_fault(*point):
        if point == (phase, int(call_number)):
            print("fault injected", file=sys.stderr, flush=True)
            if fault == "BUG":
                raise ZeroDivisionError
            os.kill(os.getpid(), getattr(signal, f"SIG{fault}"))

    def call_method(*args, **kwargs):
        number = next(call_numbers)
        trigger_fault("before", number)
        result = method(*args, **kwargs)
        trigger_fault("after", number)
        return result

    setattr(CLASSES[class_name], method_name, call_method)


if __name__ == "__main__":
    inject_fault(*sys.argv[1:])
    sys.argv[1:] = ["worker"]
    main()
