"""Files by digest in an S3 store. Plain S3 calls only, so that any such store serves.

A file that seems unused is first moved to its bucket's trash, where readers still find it. So a
file that gained a reference just as it was being collected is not lost, and writers need no lock.
"""

import asyncio
import datetime
import functools
import hashlib
import io
import itertools
import os
import re
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import urllib3
from minio import Minio, S3Error
from minio.commonconfig import CopySource
from minio.error import MinioException

from fjudge.errors import HostError, ProblemError, TransientError
from fjudge.records import Blob, Bucket

DEFAULT_PREFIX = "fjudge"
_CONNECTIONS = 8
_CHUNK_BYTES = 256 * 1024
_TRASH, _OWNER = "trash/", "owner"
_PROBE = b"a test of writing"
_AT_ONCE = _CONNECTIONS // 2
_OUR_KEY = re.compile(f"({_TRASH})?[0-9a-f]{{64}}")


class Missing(ProblemError):
    def __init__(self, bucket: str, digest: str) -> None:
        super().__init__(f"{bucket}/{digest} is missing from the store")
        self.digest = digest


class Damaged(TransientError):
    pass


class Stored(NamedTuple):
    blob: Blob
    trashed: bool
    written_at: datetime.datetime


def bucket_name(bucket: Bucket, prefix: str = DEFAULT_PREFIX) -> str:
    return f"{prefix}-{bucket}"


async def for_each[Item, T](call: Callable[[Item], Awaitable[T]], items: Iterable[Item]) -> list[T]:
    """Store calls for many files, a few at a time, so that other requests do not queue behind them all."""
    results: list[T] = []
    for some in itertools.batched(items, _AT_ONCE):
        results += await asyncio.gather(*map(call, some))
    return results


class Store:
    def __init__(self, url: str) -> None:
        """`url` is http[s]://ACCESS_KEY:SECRET_KEY@HOST:PORT[/BUCKET_PREFIX][?region=REGION]."""
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not (parts.hostname and parts.username and parts.password):
            raise HostError("FJUDGE_STORE_URL must look like http[s]://ACCESS_KEY:SECRET_KEY@HOST:PORT")
        self._prefix = parts.path.strip("/") or DEFAULT_PREFIX
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "store")
        self._client = Minio(
            parts.netloc.rpartition("@")[2],
            access_key=unquote(parts.username),
            secret_key=unquote(parts.password),
            secure=parts.scheme == "https",
            region=parse_qs(parts.query).get("region", ["us-east-1"])[0],
            http_client=urllib3.PoolManager(
                maxsize=_CONNECTIONS,
                timeout=urllib3.Timeout(connect=5, read=60),
                retries=urllib3.Retry(2, backoff_factor=0.1, status_forcelist=[500, 502, 503, 504]),
                ca_certs=os.environ.get("FJUDGE_CA_FILE"),
            ),
        )

    async def create_buckets(self) -> None:
        def create() -> None:
            for name in map(self._name, Bucket):
                if not self._client.bucket_exists(name):
                    self._client.make_bucket(name)

        await self._call(create)

    async def claim(self, database_id: str) -> None:
        """Mark the buckets as one database's. Raises HostError if they are another's."""
        name = self._name(Bucket.PUBLIC)
        try:
            owner = await self._call(lambda: self._client.get_object(name, _OWNER).data.decode())
        except Missing:
            content = database_id.encode()
            await self._call(lambda: self._client.put_object(name, _OWNER, io.BytesIO(content), len(content)))
            return
        if owner != database_id:
            raise HostError(
                "the store holds another database's files, which this one would collect as garbage.\n"
                f"Remedy: give FJUDGE_STORE_URL another bucket prefix or, if they are garbage, delete {name}/{_OWNER}"
            )

    async def check(self, reads: Iterable[Bucket], writes: Iterable[Bucket] = ()) -> None:
        for name in map(self._name, reads):
            if not await self._call(functools.partial(self._client.bucket_exists, name)):
                raise TransientError(f"the store has no bucket {name} yet; a gateway makes it")
        for bucket in writes:
            await self.put(Blob.of_bytes(bucket, _PROBE), _PROBE)

    async def has(self, blob: Blob) -> bool:
        try:
            about = await self._call(lambda: self._client.stat_object(self._name(blob.bucket), blob.digest))
        except Missing:
            return False
        return about.size == blob.size

    async def put(self, blob: Blob, content: bytes | Path) -> None:
        def upload() -> None:
            with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
                self._client.put_object(self._name(blob.bucket), blob.digest, file, blob.size, num_parallel_uploads=1)

        await self._call(upload)

    async def download(self, blob: Blob, path: Path) -> None:
        def save() -> None:
            with path.open("wb") as file:
                self._copy(blob, file)

        await self._call(save)

    async def read(self, blob: Blob) -> bytes:
        content = io.BytesIO()
        await self._call(lambda: self._copy(blob, content))
        return content.getvalue()

    async def listing(self, bucket: Bucket) -> list[Stored]:
        def fetch() -> list[Stored]:
            return [
                Stored(Blob(bucket, name.removeprefix(_TRASH), entry.size or 0), name.startswith(_TRASH), written)
                for entry in self._client.list_objects(self._name(bucket), recursive=True)
                if _OUR_KEY.fullmatch(name := entry.object_name or "") and (written := entry.last_modified)
            ]

        return await self._call(fetch)

    async def discard(self, stored: Stored) -> None:
        """Move a file to the trash or, if it is there, delete it."""
        name, digest = self._name(stored.blob.bucket), stored.blob.digest
        if not stored.trashed:
            await self._call(lambda: self._client.copy_object(name, _TRASH + digest, CopySource(name, digest)))
        await self._call(lambda: self._client.remove_object(name, _TRASH + digest if stored.trashed else digest))

    def _copy(self, blob: Blob, file: BinaryIO) -> None:
        digest = hashlib.sha256()
        try:
            response = self._client.get_object(self._name(blob.bucket), blob.digest)
        except S3Error as error:
            if error.code != "NoSuchKey":
                raise
            response = self._client.get_object(self._name(blob.bucket), _TRASH + blob.digest)
        try:
            for chunk in response.stream(_CHUNK_BYTES):
                digest.update(chunk)
                file.write(chunk)
        finally:
            response.close()
            response.release_conn()
        if digest.hexdigest() != blob.digest:
            raise Damaged(f"the store's copy of {blob.bucket}/{blob.digest} is damaged")

    def _name(self, bucket: Bucket) -> str:
        return bucket_name(bucket, self._prefix)

    async def _call[T](self, call: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, call)
        except S3Error as error:
            if error.code == "NoSuchKey":
                digest = (error.object_name or "").removeprefix(_TRASH)
                raise Missing(error.bucket_name or "", digest) from error
            raise TransientError(f"the store refused: {error.code}: {error.message}") from error
        except (MinioException, urllib3.exceptions.HTTPError) as error:
            raise TransientError(f"the store cannot be reached: {error}") from error
