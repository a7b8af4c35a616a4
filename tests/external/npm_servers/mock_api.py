"""An HTTPS server that stands for any web API: mock_api.py FOLDER.

It answers from FOLDER/routes.json, and appends each request to FOLDER/requests.jsonl. Like real
APIs, it refuses a body of unknown length and compresses for a client that allows it.
"""

import gzip
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        if "chunked" in self.headers.get("transfer-encoding", ""):
            self.close_connection = True
            return self.send(411, "Length Required")
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        line = f"{self.command} https://{self.headers['host']}{self.path}"
        headers = {name.lower(): value for name, value in self.headers.items()}
        with (FOLDER / "requests.jsonl").open("a") as log:
            print(json.dumps({"line": line, "headers": headers, "body": body.decode()}), file=log)

        for start, content in json.loads((FOLDER / "routes.json").read_text()).items():
            if line.startswith(start):
                return self.send(200, content)
        return self.send(404, {"message": "Not Found"})

    def send(self, status, content):
        is_page = isinstance(content, str)
        body = (content if is_page else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("content-type", "text/html" if is_page else "application/json")
        if "gzip" in self.headers.get("accept-encoding", ""):
            body = gzip.compress(body)
            self.send_header("content-encoding", "gzip")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = answer


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(FOLDER / "certificate.pem", FOLDER / "key.pem")
server = ThreadingHTTPServer(("", 443), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
