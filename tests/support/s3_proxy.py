"""An HTTP proxy in front of an S3 server on loopback. It adds latency and faults, and keeps a log.

    python s3_proxy.py PORT SERVER_PORT

A POST of {"latency": seconds, "faults": [[pattern, kind, times], ...]} to /_control sets them, and
returns the log so far. A pattern is searched for in "METHOD TARGET". /_role serves credentials as a
container's role does.
"""

import asyncio
import json
import re
import socket
import struct
import sys

ERRORS = {
    "slow-down": (503, "SlowDown", ""),
    "internal": (500, "InternalError", ""),
    "denied": (403, "AccessDenied", ""),
    "region": (301, "PermanentRedirect", "x-amz-bucket-region: eu-north-1\r\n"),
    "late-error": (200, "InternalError", ""),
}
settings = {"latency": 0, "faults": []}
log = []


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
    for fault in settings["faults"]:
        if fault[2] > 0 and re.search(fault[0], request):
            fault[2] -= 1
            return fault[1]
    return None


async def body_parts(reader, headers):
    if "content-length" in headers:
        left = int(headers["content-length"])
        while left and (part := await reader.read(min(left, 1 << 20))):
            left -= len(part)
            yield part
        return
    size = None
    while size != 0:
        line = await reader.readline()
        size = int(line, 16)
        yield line + await reader.readexactly(size + 2)


async def relay(upstream, writer, method, fault, entry):
    """Returns whether the server keeps its connection."""
    head = await upstream.readuntil(b"\r\n\r\n")
    if head.split()[1] == b"100":
        return await relay(upstream, writer, method, fault, entry)
    headers = headers_of(head)
    if fault == "lost-reply":
        raise ConnectionError
    writer.write(re.sub(rb"(?i)connection: close\r\n", b"", head))
    if method != "HEAD" and head.split()[1] != b"204":
        async for part in body_parts(upstream, headers):
            writer.write(part[: len(part) // 2] if fault == "short" else part)
            entry["bytes"] += len(part)
            await writer.drain()
            if fault == "short":
                raise ConnectionError
    return headers.get("connection") != "close"


async def serve(reader, writer):
    upstream = None
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            method, target = head.decode("latin1").split()[:2]
            headers = headers_of(head)
            if "expect" in headers:
                writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            if target.startswith("/_"):
                writer.write(own_reply(target, body))
                continue
            entry = {
                "request": f"{method} {target}",
                "port": writer.get_extra_info("peername")[1],
                "bytes": 0,
            }
            log.append(
                entry
                | {
                    name: headers.get(name)
                    for name in ("range", "if-match", "authorization", "x-amz-security-token")
                }
            )
            entry = log[-1]
            fault = fault_for(entry["request"])
            await asyncio.sleep(3600 if fault == "stall" else settings["latency"])
            if fault == "reset":
                writer.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
                return
            if fault in ERRORS:
                status, code, more = ERRORS[fault]
                # S3 repeats what it was sent, and clients must not.
                error = f"<Error><Code>{code}</Code><Message>{headers.get('authorization')}</Message></Error>"
                writer.write(reply(status, "" if method == "HEAD" else error, more))
                continue
            upstream = upstream or await asyncio.open_connection(
                "127.0.0.1", int(sys.argv[2]), limit=1 << 20
            )
            upstream[1].write(head + body)
            if not await relay(upstream[0], writer, method, fault, entry):
                upstream[1].close()
                upstream = None
    except (ConnectionError, asyncio.IncompleteReadError):
        pass
    finally:
        writer.close()
        if upstream:
            upstream[1].close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]), backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
