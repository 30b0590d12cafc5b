"""An HTTP proxy in front of an S3 server on loopback. It adds latency and faults, and keeps a log.

    python s3_proxy.py PORT SERVER_PORT

A POST of {"latency": seconds, "faults": [[pattern, kind, times], ...]} to /_control sets them, and
returns the log so far. A pattern is searched for in "METHOD TARGET". /_role serves credentials as a
container's role does.
"""

import fcntl
import json
import os
import re
import socket
import socketserver
import struct
import sys
import threading
import time
from contextlib import suppress

ERRORS = {
    "slow-down": (503, "SlowDown", ""),
    "internal": (500, "InternalError", ""),
    "denied": (403, "AccessDenied", ""),
    "region": (301, "PermanentRedirect", "x-amz-bucket-region: eu-north-1\r\n"),
    "late-error": (200, "InternalError", ""),
}
settings = {"latency": 0, "faults": []}
log = []
lock = threading.Lock()


def headers_of(head):
    lines = (line.partition(":") for line in head.decode("latin1").split("\r\n")[1:])
    return {name.lower(): value.strip() for name, _, value in lines}


def reply(status, body, more=""):
    return f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n{more}\r\n{body}".encode()


def own_reply(target, body):
    global settings, log
    if target == "/_role":
        log.append({"request": "GET /_role"})
        keys = {"AccessKeyId": "testkey", "SecretAccessKey": "testsecret", "Token": "role-token"}
        return reply(200, json.dumps(keys | {"Expiration": "2099-01-01T00:00:00Z"}))
    settings, past, log = json.loads(body), log, []
    return reply(200, json.dumps(past))


def fault_for(request):
    with lock:
        for fault in settings["faults"]:
            if fault[2] > 0 and re.search(fault[0], request):
                fault[2] -= 1
                return fault[1]
    return None


class Peer:
    def __init__(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self.held = connection, bytearray()

    def _fill(self):
        if not (more := self.socket.recv(1 << 16)):
            raise ConnectionError
        self.held += more

    def take(self, count):
        while len(self.held) < count:
            self._fill()
        taken = bytes(self.held[:count])
        del self.held[:count]
        return taken

    def take_through(self, mark):
        while (at := self.held.find(mark)) < 0:
            self._fill()
        return self.take(at + len(mark))

    def pass_on(self, head, count, other):
        """A long body goes through the kernel alone, so that the proxy does not set the pace."""
        first = self.take(count if count < 1 << 18 else len(self.held))
        other.sendall(head + first)
        if not (count := count - len(first)):
            return
        pipe = os.pipe()
        try:
            fcntl.fcntl(pipe[0], fcntl.F_SETPIPE_SZ, 1 << 18)
            while count:
                if not (moved := os.splice(self.socket.fileno(), pipe[1], count)):
                    raise ConnectionError
                count -= moved
                while moved:
                    moved -= os.splice(pipe[0], other.fileno(), moved)
        finally:
            os.close(pipe[0])
            os.close(pipe[1])


def relay(server, client, method, fault, entry):
    """Returns whether the server keeps its connection."""
    while (head := server.take_through(b"\r\n\r\n")).split()[1] == b"100":
        pass
    if fault == "lost-reply":
        raise ConnectionError
    headers = headers_of(head)
    head = re.sub(rb"(?i)connection: close\r\n", b"", head)
    size = 0 if method == "HEAD" else int(headers.get("content-length", 0))
    if method != "HEAD" and "transfer-encoding" in headers:
        chunk = None
        while chunk != 0:
            chunk = int(line := server.take_through(b"\n"), 16)
            head += line + server.take(chunk + 2)
    entry["bytes"] = size
    if fault == "short":
        client.sendall(head + server.take(size // 2) if size else head[:-20])
        raise ConnectionError
    server.pass_on(head, size, client)
    return headers.get("connection") != "close"


class Handler(socketserver.BaseRequestHandler):
    upstream = None

    def handle(self):
        client = Peer(self.request)
        with suppress(OSError):
            while True:
                self.serve(client)

    def serve(self, client):
        head = client.take_through(b"\r\n\r\n")
        method, target = head.decode("latin1").split()[:2]
        headers = headers_of(head)
        if "expect" in headers:
            self.request.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = client.take(int(headers.get("content-length", 0)))
        if target.startswith("/_"):
            return self.request.sendall(own_reply(target, body))
        entry = {
            name: headers.get(name)
            for name in ("range", "if-match", "authorization", "x-amz-security-token")
        }
        entry |= {"request": f"{method} {target}", "port": self.client_address[1], "bytes": 0}
        log.append(entry)
        fault = fault_for(entry["request"])
        time.sleep(60 if fault == "stall" else settings["latency"])
        if fault in ("reset", "stall"):
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return self.request.close()
        if fault in ERRORS:
            status, code, more = ERRORS[fault]
            # S3 repeats what it was sent, and clients must not.
            error = f"<Error><Code>{code}</Code><Message>{headers.get('authorization')}</Message></Error>"
            return self.request.sendall(reply(status, "" if method == "HEAD" else error, more))
        self.upstream = self.upstream or Peer(
            socket.create_connection(("127.0.0.1", int(sys.argv[2])))
        )
        self.upstream.socket.sendall(head + body)
        if not relay(self.upstream, self.request, method, fault, entry):
            self.upstream = None


class Proxy(socketserver.ThreadingTCPServer):
    request_queue_size = 2048
    allow_reuse_address = daemon_threads = True


if __name__ == "__main__":
    Proxy(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
