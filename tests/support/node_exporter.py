"""What node_exporter and a GPU exporter would say of one node, with values that a test sets."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


class NodeExporter(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Page)
        self.target = f"127.0.0.1:{self.server_port}"
        self.cpu, self.memory, self.temperature = 0, 10, 40
        self._idle_seconds, self._millis = 0.0, time.time_ns() // 10**6

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def page(self):
        """Samples bring their own time, so that a late scrape bends no rate."""
        before, self._millis = self._millis, time.time_ns() // 10**6
        self._idle_seconds += (self._millis - before) / 1000 * (1 - self.cpu / 100)
        values = {
            'node_cpu_seconds_total{cpu="0",mode="idle"}': self._idle_seconds,
            "node_memory_MemTotal_bytes": 100,
            "node_memory_MemAvailable_bytes": 100 - self.memory,
            'DCGM_FI_DEV_GPU_TEMP{gpu="0"}': self.temperature,
            'DCGM_FI_DEV_GPU_TEMP{gpu="1"}': self.temperature,
        }
        return "".join(f"{name} {value} {self._millis}\n" for name, value in values.items())


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.page().encode())

    def log_message(self, *_):
        pass
