"""The servers of a test's own internet. It runs in the test's network namespace, in the fixture's folder."""

import base64
import contextlib
import hashlib
import http.server
import json
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
from typing import Any

RECORDS = {
    "six.test": ["2001:db8::10"],
    "both.test": ["2001:db8:dead::1", "203.0.113.10"],
    "private.test": ["10.9.0.5"],
    "loopback.test": ["127.0.0.1"],
    "mapped.test": ["::ffff:127.0.0.1"],
    "own.test": ["198.51.100.1"],
    "mixed.test": ["10.9.0.5", "203.0.113.10"],
    "other.test": ["203.0.113.20"],
    "missing.test": [],
}
LOG = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def log(line: str) -> None:
    os.write(LOG, line.encode() + b"\n")


def local_address(connection: socket.socket) -> str:
    return str(connection.getsockname()[0]).removeprefix("::ffff:")


class Resolver(socketserver.BaseRequestHandler):
    """Answers from RECORDS. `rebind.test` is public once and then private; any other name is 203.0.113.10."""

    rebound = False

    def handle(self) -> None:
        query, server = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), query[at + 2]
        log(f"dns {name}")
        addresses = RECORDS.get(name, ["203.0.113.10"])
        if name == "rebind.test" and kind == 1:
            addresses, Resolver.rebound = ["10.9.0.5" if Resolver.rebound else "203.0.113.10"], True
        family = socket.AF_INET if kind == 1 else socket.AF_INET6
        packed = [socket.inet_pton(family, one) for one in addresses if (":" in one) == (kind == 28)]
        head = query[:2] + struct.pack("!5H", 0x8180 if addresses else 0x8183, 1, len(packed), 0, 0)
        answers = [struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(one)) + one for one in packed]
        server.sendto(head + query[12 : at + 5] + b"".join(answers), self.client_address)


class Web(http.server.SimpleHTTPRequestHandler):
    """`/` greets, `/zeros/N` downloads, `/socket` is a WebSocket, `/git/` serves repositories, the rest is `www`."""

    protocol_version = "HTTP/1.1"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments, directory="www")

    def log_message(self, *_: Any) -> None:
        pass

    def parse_request(self) -> bool:
        parsed = super().parse_request()
        if parsed:
            log(f"http {local_address(self.connection)} {self.headers['Host']} {self.path}")
        return parsed

    def reply(self, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def body(self) -> bytes:
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def do_GET(self) -> None:
        if self.path == "/":
            self.reply(f"hello from {local_address(self.connection)}\n".encode())
        elif self.path.startswith("/zeros/"):
            self.reply(bytes(int(self.path.removeprefix("/zeros/"))))
        elif self.path == "/socket":
            self.web_socket()
        elif self.path.startswith("/git/"):
            self.git()
        else:
            super().do_GET()

    def do_POST(self) -> None:
        if self.path.startswith("/git/"):
            self.git()
        else:
            self.reply(hashlib.sha256(self.body()).hexdigest().encode())

    def git(self) -> None:
        path, _, query = self.path.partition("?")
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": os.path.abspath("www"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        ran = subprocess.run(["git", "http-backend"], input=self.body(), env=environment, capture_output=True)
        head, _, body = ran.stdout.partition(b"\r\n\r\n")
        self.reply(body, head.decode().partition("Content-Type: ")[2].splitlines()[0])

    def web_socket(self) -> None:
        """Sends each short frame back in capitals."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.end_headers()
        self.close_connection = True
        while head := self.rfile.read(6):
            text = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(self.rfile.read(head[1] & 0x7F)))
            self.wfile.write(bytes([head[0], len(text)]) + text.upper())


class SecureWeb(Web):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    def __init__(self, connection: socket.socket, *arguments: Any) -> None:
        with self.context.wrap_socket(connection, server_side=True) as secure:
            super().__init__(secure, *arguments)


class Echo(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        while data := self.request.recv(65536):
            self.request.sendall(data)


class Counter(socketserver.StreamRequestHandler):
    """Says nothing until the client has finished, and then how much it got."""

    def handle(self) -> None:
        length = len(self.rfile.read())
        log(f"counted {length}")
        self.wfile.write(b"%d\n" % length)


class Greeter(socketserver.StreamRequestHandler):
    """Speaks first, and shuts its side before it listens."""

    def handle(self) -> None:
        self.wfile.write(b"220 ready\n")
        self.request.shutdown(socket.SHUT_WR)
        log(f"greeted {self.rfile.read().decode()}")


class Proxy(http.server.BaseHTTPRequestHandler):
    """Tunnels to this namespace's own servers, whatever the host, for the user `me` with the password `p@ss`."""

    def do_CONNECT(self) -> None:
        log(f"proxy {self.path}")
        if self.headers["Proxy-Authorization"] != "Basic " + base64.b64encode(b"me:p@ss").decode():
            self.wfile.write(b"HTTP/1.1 407 Who\r\n\r\n")
            return
        with socket.create_connection(("203.0.113.99", int(self.path.rpartition(":")[2]))) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            upload = threading.Thread(target=self.copy, args=(self.connection, server), daemon=True)
            upload.start()
            self.copy(server, self.connection)
            upload.join()

    @staticmethod
    def copy(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 4096

    def handle_error(self, *_: Any) -> None:
        """Tests cut connections on purpose."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(*_)


def main() -> None:
    SecureWeb.context.load_cert_chain("server.pem", "server.key")
    SecureWeb.context.sni_callback = lambda _connection, name, _context: log(f"sni {name}")
    handlers: dict[int, Any] = {7: Echo, 9: Counter, 25: Greeter, 80: Web, 443: SecureWeb, 3128: Proxy, 8080: Web}
    handlers.update({int(port): globals().get(name) for port, name in json.loads(sys.argv[1]).items()})
    servers = [Server(("::", port), handler) for port, handler in handlers.items() if handler]
    for server in [*servers, socketserver.UDPServer(("203.0.113.53", 53), Resolver)]:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


main()
