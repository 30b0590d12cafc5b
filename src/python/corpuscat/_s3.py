"""Ranged reads from S3. botocore finds the credentials and the endpoint, and signs."""

import errno
import os
import random
import re
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote, urlsplit

from ._errors import CatalogError

IN_FLIGHT = 64
_PASSING_CODES = "RequestTimeout", "SlowDown", "InternalError"


def is_remote(path: str) -> bool:
    return path.startswith("s3://")


def _error_field(body: bytes, name: str) -> str:
    """A short word of an error. The rest is never shown, as it may repeat a key or a token."""
    found = re.search(rf"<{name}>([\w.-]{{1,60}})</", body.decode(errors="replace"))
    return found[1] if found else ""


class Client:
    """The credentials, connections and threads of one process."""

    def __init__(self) -> None:
        try:
            import botocore.auth
            import botocore.awsrequest
            import botocore.config
            import botocore.session
            import botocore.utils
            import urllib3
        except ImportError as error:
            raise ImportError("reading from S3 needs: pip install 'corpuscat[s3]'") from error
        self._botocore, self._urllib3 = botocore, urllib3
        session = botocore.session.Session()
        is_anonymous = os.environ.get("AWS_NO_SIGN_REQUEST", "")[:1] in tuple("1yYtT")
        self._credentials = None if is_anonymous else session.get_credentials()
        unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
        meta = session.create_client(
            "s3", os.environ.get("AWS_REGION") or None, config=unsigned
        ).meta
        self._region = meta.region_name if meta.region_name != "aws-global" else "us-east-1"
        self._endpoint = urlsplit(meta.endpoint_url)
        style = (meta.config.s3 or {}).get("addressing_style")
        is_aws = ".amazonaws.com" in self._endpoint.netloc
        self._has_path_style = style == "path" or (not is_aws and style != "virtual")
        self._attempts = int(session.get_config_variable("max_attempts") or 10)
        options = {
            "maxsize": IN_FLIGHT + 8,
            "timeout": float(os.environ.get("CORPUSCAT_S3_TIMEOUT") or 30),
            "retries": False,
            "ca_certs": session.get_config_variable("ca_bundle"),
        }
        proxy = botocore.utils.get_environ_proxies(meta.endpoint_url).get(self._endpoint.scheme)
        self._http = (
            urllib3.ProxyManager(proxy, **options) if proxy else urllib3.PoolManager(**options)
        )
        self.threads = ThreadPoolExecutor(IN_FLIGHT, "corpuscat-s3")

    def _url(self, path: str) -> str:
        bucket, _, key = path[5:].partition("/")
        scheme, host, base = self._endpoint[:3]
        # AWS's certificates do not cover a bucket with a dot in its name.
        if self._has_path_style or "." in bucket:
            return f"{scheme}://{host}{base.rstrip('/')}/{quote(bucket)}/{quote(os.fsencode(key))}"
        return f"{scheme}://{quote(bucket)}.{host}{base.rstrip('/')}/{quote(os.fsencode(key))}"

    def _attempt(self, url: str, headers: Mapping[str, str]) -> Any:
        request = self._botocore.awsrequest.AWSRequest("GET", url, headers)
        if self._credentials:
            keys = self._credentials.get_frozen_credentials()
            self._botocore.auth.S3SigV4Auth(keys, "s3", self._region).add_auth(request)
        return self._http.urlopen(
            "GET", url, headers=dict(request.headers.items()), redirect=False, decode_content=False
        )

    def _refusal(self, path: str, response: Any, status: str) -> Exception:
        region = response.headers.get("x-amz-bucket-region") or _error_field(
            response.data, "Region"
        )
        if response.status <= 400 and region and region != self._region:
            cause = f"wrong region: the bucket is in {region}, not {self._region}; set AWS_REGION"
            return OSError(errno.EIO, f"{cause} ({status})", path)
        if response.status in (412, 416):
            return CatalogError(
                f"{path}: the object was replaced or deleted since the catalog saw it ({status})"
            )
        if response.status in (401, 403):
            whom = "" if self._credentials else " to a request without credentials"
            return OSError(errno.EACCES, f"access denied{whom} ({status})", path)
        return (
            OSError(errno.ENOENT, f"not found ({status})", path)
            if response.status == 404
            else OSError(errno.EIO, status, path)
        )

    def _get(self, path: str, headers: Mapping[str, str]) -> Any:
        url = self._url(path)
        for attempt in range(self._attempts):
            if attempt:
                time.sleep(_jitter.uniform(0, min(5, 0.05 * 2 ** min(attempt - 1, 10))))
            try:
                response = self._attempt(url, headers)
            except self._urllib3.exceptions.HTTPError as error:
                cause = str(error)
                continue
            if response.status in (200, 206):
                span = re.match(r"bytes (\d+)-(\d+)/", response.headers.get("content-range", ""))
                if not span or len(response.data) == int(span[2]) + 1 - int(span[1]):
                    return response
                cause = "the body is cut short"
                continue
            code = _error_field(response.data, "Code")
            cause = f"HTTP {response.status} {code}".strip()
            if not (
                (response.status >= 500 and response.status != 501)
                or response.status in (408, 429)
                or code in _PASSING_CODES
            ):
                raise self._refusal(path, response, cause)
        raise OSError(errno.EIO, f"{cause}, after {self._attempts} attempts", path)

    def facts(self, path: str) -> tuple[int, str]:
        """An object's size and ETag. Unlike a HEAD, a GET of one byte says why it fails."""
        headers = self._get(path, {"Range": "bytes=0-0"}).headers
        size = headers.get("content-range", "").rpartition("/")[2] or headers["content-length"]
        return int(size), headers.get("etag", "").strip('"')

    def read(self, path: str, etag: str, size: int, start: int, stop: int) -> bytes:
        """Bytes of an object that must have that size and, unless it is empty, that ETag."""
        if start >= stop:
            return b""
        headers = {"Range": f"bytes={start}-{stop - 1}"}
        response = self._get(path, headers | {"If-Match": f'"{etag}"'} if etag else headers)
        span = response.headers.get(
            "content-range", f"bytes 0-{len(response.data) - 1}/{len(response.data)}"
        )
        found = response.headers.get("etag", etag).strip('"')
        if not span.endswith(f"/{size}") or (etag and found != etag):
            raise CatalogError(f"{path}: the object was replaced since the catalog saw it")
        if span != f"bytes {start}-{stop - 1}/{size}":
            raise OSError(errno.EIO, "the server sent another range than was asked for", path)
        return bytes(response.data)


_jitter = random.SystemRandom()  # It leaves the trainer's generator alone.
_lock = threading.Lock()
_client: Client | None = None


def client() -> Client:
    global _client
    with _lock:
        _client = _client or Client()
        return _client


def _start_afresh() -> None:
    """A child has none of its parent's threads, and must not share its connections."""
    global _client, _lock
    _client, _lock = None, threading.Lock()


os.register_at_fork(after_in_child=_start_afresh)
