"""An HTTP server on loopback that records its requests, and extenders for it to play."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from cryptography.x509.oid import ExtendedKeyUsageOID

from maar.local.children import LOOPBACK
from tests.support.issuers import issue, tls_files


class Request(NamedTuple):
    path: str
    headers: dict
    body: object


class Raw(NamedTuple):
    body: bytes = b""
    status: int = 200
    headers: tuple = ()


class Server(ThreadingHTTPServer):
    """`routes` has a function for each path, from the request's JSON to the reply's, or a Raw."""

    def __init__(self, tls=None):
        super().__init__((LOOPBACK, 0), _Handler)
        self.routes, self.requests = {}, []
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up, and fail handshakes, on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "null")
        self.server.requests.append(Request(self.path, dict(self.headers), body))
        reply = self.server.routes.get(self.path, lambda _: Raw(status=404))(body)
        reply = reply if isinstance(reply, Raw) else Raw(json.dumps(reply).encode())
        with suppress(OSError):
            self.send_response(reply.status)
            for header in (*reply.headers, ("Content-Length", len(reply.body))):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


def mutual_tls(folder, host=LOOPBACK):
    """A server's context that wants a client certificate. `folder` gets the client's files."""
    ca = issue()
    client = issue("client", by=ca, usage=ExtendedKeyUsageOID.CLIENT_AUTH)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in tls_files(client, ca=ca).items():
        (folder / name).write_bytes(content)
    own = issue(host, by=ca)
    (folder / "server.pem").write_bytes(own.pem + own.key_pem())
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=ca.pem.decode())
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(folder / "server.pem")
    return tls


def telemetry_routes(heat):
    """Answers as Telemetry Aware Scheduling does, for a policy against `heat` of 80 or more."""

    def nodes_of(asked):
        return {node["metadata"]["name"]: node for node in asked["Nodes"]["items"]}

    def filter(asked):
        if "telemetry-policy" not in asked["Pod"]["metadata"].get("labels", {}):
            return Raw(b"null\n", 404)
        nodes = nodes_of(asked)
        cool = [name for name in nodes if heat[name] < 80]
        return {
            "Nodes": {"metadata": {}, "items": [nodes[name] for name in cool] or None},
            # It splits a string that ends with a space.
            "NodeNames": [*cool, ""],
            "FailedNodes": {name: "Node violates" for name in nodes if name not in cool},
            "Error": "",
        }

    def prioritize(asked):
        ordered = sorted(nodes_of(asked), key=heat.get)
        return [{"Host": name, "Score": 10 - place} for place, name in enumerate(ordered)]

    return {"/scheduler/filter": filter, "/scheduler/prioritize": prioritize}
