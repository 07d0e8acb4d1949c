"""Deploys a program that has a Platform through both plugins, in this process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pulumi
from pulumi.runtime.proto import provider_pb2 as pb

from piste.provider.wire import Secrets
from piste.stand_in.server import StandIn
from tests.support.pipelines import RecordedStack, Recorder
from tests.support.stack import Context

LOCAL_NAME = {"organizationName": "local", "accountName": "local"}


def encoded(properties):
    return Secrets().encode(properties)


def stand_in(settings):
    if settings.get("account") == "local":
        settings = {name: value for name, value in settings.items() if name != "account"} | LOCAL_NAME
    plugin = StandIn()
    plugin.Configure(pb.ConfigureRequest(args=encoded(settings)), Context())
    return plugin


class Engine(Recorder):
    """Deploys `snowflake:` resources as they are declared, and then the `piste:` ones. It deletes only the latter."""

    def __init__(self, settings):
        super().__init__()
        self.plugin, self.stack, self.state, self.changed = stand_in(settings), RecordedStack(settings, None), {}, []

    def up(self, program):
        """Gives the value of the output that the program returns."""
        value = self.declare(program)
        self.stack.up(*self.resources)
        return value

    def declare(self, program):
        """Leaves the `piste:` resources in `resources`, and does not deploy them."""
        self.resources, self.changed, self.ignored, values = [], [], {}, []

        def run():
            with asyncio.Runner() as runner:
                runner.get_loop()
                pulumi.runtime.set_mocks(self, project="shop", stack="dev", preview=False)
                pulumi.runtime.register_stack_transformation(self._note_ignored)
                pulumi.runtime.test(lambda: program().apply(values.append))()

        with ThreadPoolExecutor(1) as own_event_loop:
            own_event_loop.submit(run).result()
        return values[0]

    def _note_ignored(self, args):
        self.ignored[args.name] = args.opts.ignore_changes or ()

    def refresh(self):
        for urn, saved in list(self.state.items()):
            request = pb.ReadRequest(urn=urn, id=saved.id, properties=saved.properties)
            self.state[urn] = self.plugin.Read(request, Context())
            if not self.state[urn].id:
                del self.state[urn]
        self.stack.refresh()

    def new_resource(self, args):
        if not args.typ.startswith("snowflake:"):
            return super().new_resource(args)
        urn, plugin = f"urn:pulumi:dev::shop::{args.typ}::{args.name}", self.plugin
        saved = self.state.get(urn)
        kept = {name: Secrets().decode(saved.properties)[name] for name in self.ignored[args.name] if saved}
        news = plugin.Check(pb.CheckRequest(urn=urn, news=encoded(args.inputs | kept)), Context()).inputs
        if not saved:
            self.state[urn] = plugin.Create(pb.CreateRequest(urn=urn, properties=news), Context())
            self.changed.append(args.name)
        elif (diff := plugin.Diff(pb.DiffRequest(urn=urn, olds=saved.properties, news=news), Context())).diffs:
            assert not diff.replaces
            done = plugin.Update(pb.UpdateRequest(urn=urn, olds=saved.properties, news=news), Context())
            self.state[urn] = pb.ReadResponse(id=saved.id, properties=done.properties)
            self.changed.append(args.name)
        return self.state[urn].id, Secrets().decode(self.state[urn].properties)
