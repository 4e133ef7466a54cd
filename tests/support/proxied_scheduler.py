"""The lone scheduler, behind a proxy that can spoil its requests."""

from contextlib import contextmanager

from tests.support.actions import create_open_queue
from tests.support.lone_scheduler import start_scheduler
from tests.support.proxy import FaultProxy


@contextmanager
def proxied_scheduler(plane, conf=None):
    """Yields the proxy. The scheduler must log no exception."""
    create_open_queue(plane.kube)
    with FaultProxy(plane) as proxy:
        scheduler = start_scheduler(plane, conf, kubeconfig=proxy.kubeconfig)
        yield proxy
        scheduler.stop()
        assert "Traceback" not in scheduler.log()
