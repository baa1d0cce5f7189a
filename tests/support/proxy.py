"""An HTTP proxy on loopback."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Proxy(ThreadingHTTPServer):
    """It hands every request to one port of loopback. Without one it answers 502, as a company's would."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            self.server.seen.append((self.headers["Host"], self.path, self.headers["Proxy-Authorization"]))
            if not self.server.target_port:
                return self.send_error(502)
            chunked = self.headers["Transfer-Encoding"] == "chunked"
            body = self.chunks() if chunked else self.rfile.read(int(self.headers["Content-Length"] or 0))
            path = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
            with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", self.server.target_port)
            ) as target:
                target.request(self.command, path, body, dict(self.headers), encode_chunked=chunked)
                answer = target.getresponse()
                content = answer.read()
            self.send_response_only(answer.status)
            for name, value in (*answer.getheaders(), ("Connection", "close")):
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(content)

        def chunks(self):
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:size]
            self.rfile.readline()

        do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = do_CONNECT = forward

        def log_message(self, *_):
            pass

    def __init__(self, target_port=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.address, self.target_port, self.seen = f"127.0.0.1:{self.server_port}", target_port, []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
