"""A client that only binds, to show the API server's limit: `binder KUBECONFIG PLAN`."""

import asyncio
import json
import sys
from pathlib import Path

from maar.kube.client import connect
from maar.kube.process import run_until_signalled
from tests.support.actions import bind

IN_FLIGHT = 32


async def bind_all(kubeconfig, plan):
    remaining = iter(plan.items())

    async def drain():
        for pod_key, node_name in remaining:
            await bind(client, pod_key, node_name)

    async with connect(kubeconfig, agent="binder") as client:
        await asyncio.gather(*(drain() for _ in range(IN_FLIGHT)))
    # Its CPU time and memory are read while it lives.
    await asyncio.Future()


if __name__ == "__main__":
    run_until_signalled(bind_all(Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())))
