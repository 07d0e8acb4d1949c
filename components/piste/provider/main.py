"""The plugin `pulumi-resource-piste`, which the Pulumi CLI starts with its own address as the argument."""

import gc
import json
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty as NothingYet, SimpleQueue
from typing import TYPE_CHECKING, Any

from piste.own_process import start_quickly

if TYPE_CHECKING:
    from piste.provider.plugin import Plugin

_MESSAGE_BYTES = 400 * 1024 * 1024  # as in the Pulumi CLI
_THREADS = 16
_GRACE_SECONDS = 600


def main() -> None:
    serve("pulumi-resource-piste", _provider)


def serve(program: str, make_plugin: Callable[[str], "Plugin"]) -> None:
    """Runs a plugin, which is made from the address of the Pulumi CLI, for as long as that needs it."""
    if len(sys.argv) < 2 or sys.argv[-1].startswith("-"):
        sys.exit(f"{program} is a plugin that the Pulumi CLI starts; run `pulumi up` in a Piste project")
    # SIGINT is how the CLI says that it is done with a plugin. Ctrl-C reaches only the CLI, which then sends Cancel.
    interrupts: SimpleQueue[int] = SimpleQueue()
    signal.signal(signal.SIGINT, lambda number, frame: interrupts.put(number))
    parent = os.getppid()
    start_quickly()
    # Its modules last as long as the process does, so the collector need never walk them.
    gc.disable()
    import grpc
    from google.protobuf.empty_pb2 import Empty
    from pulumi.runtime.proto import provider_pb2_grpc

    plugin = make_plugin(sys.argv[-1])
    gc.freeze()
    gc.enable()
    limits = [("grpc.max_receive_message_length", _MESSAGE_BYTES), ("grpc.max_send_message_length", _MESSAGE_BYTES)]
    server = grpc.server(ThreadPoolExecutor(_THREADS), options=limits)
    _give_cancel_its_own_thread(plugin)
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(plugin, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    _wait_until_dismissed(parent, interrupts)
    plugin.Cancel(Empty(), None)
    server.stop(_GRACE_SECONDS).wait()


def _give_cancel_its_own_thread(plugin: "Plugin") -> None:
    """Cancel ends the waits for runs, so it must not queue behind them when they have taken every thread."""
    cancel = partial(plugin.Cancel)
    vars(cancel)["experimental_thread_pool"] = ThreadPoolExecutor(1)
    vars(plugin)["Cancel"] = cancel


def _wait_until_dismissed(parent: int, interrupts: SimpleQueue[int]) -> None:
    """Returns once the CLI has interrupted the plugin, or was killed itself."""
    while os.getppid() == parent:
        with suppress(NothingYet):
            interrupts.get(timeout=0.5)
            return


def _provider(engine_address: str) -> "Plugin":
    import grpc
    from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc

    from piste.provider.server import Provider
    from piste.urns import Urn

    def log(severity: Any, urn: Urn, message: str) -> None:
        with (
            suppress(grpc.RpcError),  # a change goes on to its end when the CLI is gone
            grpc.insecure_channel(engine_address, options=[("grpc.enable_http_proxy", 0)]) as channel,
        ):
            request = engine_pb2.LogRequest(severity=severity, message=message, urn=urn.text)
            engine_pb2_grpc.EngineStub(channel).Log(request)

    config = json.loads(os.environ.get("PULUMI_CONFIG") or "{}")
    return Provider(config, partial(log, engine_pb2.WARNING), partial(log, engine_pb2.INFO))
