"""A stand-in for Cloud Storage on loopback: as much of its JSON API as our libraries use.

It runs as a process of its own, and prints its port.
"""

import asyncio
import contextlib
import itertools
import json
import os
import re
import socket
import subprocess
import sys
from typing import NamedTuple
from unittest import mock
from urllib.parse import quote, unquote
from urllib.request import Request, urlopen

import fsspec.config
from aiohttp import web

NAME = "bucket"
TIME = "2025-01-01T00:00:00.000Z"


class Bucket:
    """The test's handle on the server."""

    def __init__(self, address):
        self.address = address

    def upload(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"gs://{NAME}/{prefix}"

    def put(self, name, content):
        self._post(f"upload/storage/v1/b/{NAME}/o?uploadType=media&name={quote(name)}", content)

    def watch(self, latency=0.0):
        """Delays each read from now on. Returns the reads and their bytes since the last call."""
        return self._post(f"watch?latency={latency}", b"")

    def _post(self, path, content):
        with urlopen(Request(f"{self.address}/{path}", content)) as reply:
            return json.load(reply)


@contextlib.contextmanager
def serving():
    """Yields a Bucket. Meanwhile gs:// goes to it, and nothing goes anywhere else."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as server:
        address = f"http://127.0.0.1:{int(server.stdout.readline())}"
        environment = {
            "STORAGE_EMULATOR_HOST": address,
            "TENSORSTORE_GCS_HTTP_URL": address,
            # No credentials are looked for: not in files, and not on a metadata server.
            "FSSPEC_GCS": '{"token": "anon"}',
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "GOOGLE_APPLICATION_CREDENTIALS": os.path.join(os.devnull, "none"),  # noqa: PTH118
            "NO_GCE_CHECK": "true",
            "GCSFS_NO_TELEMETRY": "true",
            # These would ask Google over gRPC what kind of bucket it is.
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "TENSORSTORE_GCS_BACKEND": "gcs",
        }
        try:
            with mock.patch.dict(os.environ, environment):
                fsspec.config.set_conf_env(fsspec.config.conf)  # It read the environment on import.
                yield Bucket(address)
        finally:
            server.kill()


class Stored(NamedTuple):
    content: bytes
    generation: int


class Server:
    def __init__(self):
        self.objects, self.uploads, self.numbers = {}, {}, itertools.count(1)
        self.latency, self.served = 0.0, {"reads": 0, "bytes": 0}

    async def handle(self, request):
        path, method = request.rel_url.raw_path, request.method
        content = await request.content.read() if request.can_read_body else b""
        if path == "/watch":
            served, self.served = self.served, {"reads": 0, "bytes": 0}
            self.latency = float(request.query["latency"])
            return web.json_response(served)
        if path.startswith("/batch/"):
            return self.delete_many(content)
        bucket, _, rest = path.partition("/b/")[2].partition("/")
        if bucket != NAME:
            return error(401, "Anonymous caller does not have access")
        if method == "GET":
            await asyncio.sleep(self.latency)
        if path.startswith("/upload/"):
            return self.upload(request, content)
        if rest in ("", "o"):
            return web.json_response(self.listing(request.query) if rest else {"name": NAME})
        name = unquote(rest.removeprefix("o/"))
        if name not in self.objects:
            return error(404, "No such object")
        if (refusal := self.unmet_condition(name, request.query)) is not None:
            return refusal
        if method == "DELETE":
            del self.objects[name]
            return web.Response(status=204)
        if request.query.get("alt") == "media":
            return self.download(self.objects[name], request.http_range)
        return web.json_response(self.describe(name))

    def unmet_condition(self, name, query):
        generation = str(self.objects[name].generation if name in self.objects else 0)
        if query.get("ifGenerationMatch", generation) != generation:
            return error(412, "Precondition failed")
        if query.get("ifGenerationNotMatch") == generation:
            return web.Response(status=304)
        return None

    def describe(self, name):
        content, generation = self.objects[name]
        numbers = {"size": str(len(content)), "generation": str(generation), "metageneration": "1"}
        return {"name": name, "bucket": NAME, "timeCreated": TIME, "updated": TIME, **numbers}

    def listing(self, query):
        prefix, items, folders = query.get("prefix", ""), [], set()
        first, end = query.get("startOffset", ""), query.get("endOffset", "\U0010ffff")
        for name in sorted(self.objects):
            if name.startswith(prefix) and first <= name < end:
                folder, slash, _ = name.removeprefix(prefix).partition("/")
                if slash and query.get("delimiter"):
                    folders.add(f"{prefix}{folder}/")
                else:
                    items.append(self.describe(name))
        return {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)}

    def download(self, stored, span):
        size, part = len(stored.content), memoryview(stored.content)[span]
        headers = {"x-goog-generation": str(stored.generation), "x-goog-metageneration": "1"}
        self.served["reads"] += 1
        self.served["bytes"] += len(part)
        if span.start is None:
            return web.Response(body=stored.content, headers=headers)
        if not part:
            return error(416, "The requested range cannot be satisfied")
        start = span.indices(size)[0]
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{size}"
        return web.Response(status=206, body=part, headers=headers)

    def upload(self, request, content):
        query, name = request.query, request.query.get("name")
        if number := query.get("upload_id"):
            name, content = self.uploads[number][0], self.uploads[number][1] + content
            self.uploads[number] = name, content
            if request.headers["Content-Range"].rpartition("/")[2] != str(len(content)):
                return web.Response(status=308, headers={"Range": f"bytes=0-{len(content) - 1}"})
        elif query["uploadType"] == "resumable":
            self.uploads[number := str(next(self.numbers))] = json.loads(content)["name"], b""
            return web.Response(headers={"Location": f"{request.url}&upload_id={number}"})
        elif query["uploadType"] == "multipart":
            parts = content.split(b"\n" + content.partition(b"\n")[0])
            metadata, content = (part.partition(b"\n\n")[2] for part in parts[:2])
            name = json.loads(metadata)["name"]
        if (refusal := self.unmet_condition(name, query)) is not None:
            return refusal
        self.objects[name] = Stored(content, next(self.numbers))
        return web.json_response(self.describe(name))

    def delete_many(self, content):
        replies = [
            "204\n" if self.objects.pop(unquote(name), None) else '404\n{"e": {"No such object"}}\n'
            for name in re.findall(r"DELETE \S+?/o/([^\s?]+)", content.decode())
        ]
        body = "".join(f"--part\nHTTP/1.1 {reply}" for reply in replies) + "--part--"
        return web.Response(body=body, headers={"Content-Type": "multipart/mixed; boundary=part"})


def error(code, message):
    return web.json_response({"error": {"code": code, "message": message}}, status=code)


async def serve():
    listening = socket.create_server(("127.0.0.1", 0))
    server = web.Server(Server().handle, access_log=None)
    await asyncio.get_running_loop().create_server(server, sock=listening, backlog=1024)
    print(listening.getsockname()[1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve())
