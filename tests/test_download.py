"""Every test here talks only to a server of its own on 127.0.0.1."""

import hashlib
import io
import re
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from filelock import FileLock

from vlc_jax.download import download, fetch, plan
from vlc_jax.download.catalog import CATALOG, Archive
from vlc_jax.errors import InputError

WEIGHTS = bytes(range(256)) * 12
MODEL = {"BART/config.json": b"{}", "BART/weights.bin": WEIGHTS}


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(200, self.server.files.get(self.path))

    def do_GET(self):
        content = self.server.files.get(self.path)
        if content is None:
            self.answer(404, None)
            return
        start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        self.server.starts.append(start)
        block = content[start : last + 1]
        self.answer(206, block)
        self.wfile.write(block[:100] if self.server.breaks(start) else block)

    def answer(self, status, content):
        self.send_response(404 if content is None else status)
        self.send_header("Content-Length", len(content or b""))
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for the whole catalog, so that no test can reach a real host."""
    monkeypatch.setattr(plan, "CATALOG", {})
    monkeypatch.setattr(fetch, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(fetch, "RETRIES", 1)
    monkeypatch.setattr(fetch, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.starts, server.breaks = {}, [], lambda start: False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def offer(server, content, name="model.zip", **fields):
    server.files[f"/{name}"] = content
    plan.CATALOG["comet"] = [Archive(f"{server.url}/{name}", "comet", "config.json", **fields)]


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def tarred(files, kind=tarfile.REGTYPE):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = len(content), kind
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def flipped(content, index):
    damaged = bytearray(content)
    damaged[index] ^= 1
    return bytes(damaged)


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != "lock"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize(("name", "pack"), [("model.zip", zipped), ("model.tar.gz", tarred)])
def test_an_archive_is_unwrapped_and_fetched_only_once(server, tmp_path, name, pack):
    content = pack({"__MACOSX/BART/config.json": b"", "BART/.DS_Store": b"", **MODEL})
    offer(server, content, name, sha256=hashlib.sha256(content).hexdigest())
    download(["comet", "comet"], tmp_path)
    server.files.clear()
    download(["comet"], tmp_path)
    assert files_in(tmp_path) == {"comet/config.json": b"{}", "comet/weights.bin": WEIGHTS}
    assert server.starts.count(0) == 1


def test_an_interrupted_transfer_resumes(server, tmp_path, capsys):
    offer(server, zipped(MODEL))
    server.breaks = lambda start: start >= 2000
    with pytest.raises(InputError, match=f"{server.url}/model.zip stopped.*again to resume"):
        download(["comet"], tmp_path)
    assert not (tmp_path / "comet").exists()

    server.breaks = lambda start: start == 3000 and server.starts.count(3000) == 1
    download(["comet"], tmp_path)
    assert server.starts == [0, 1000, 2000, 2000, 2000, 3000, 3000]
    assert (tmp_path / "comet/weights.bin").read_bytes() == WEIGHTS
    assert capsys.readouterr().out == "To download: 3.31kB\nTo download: 1.31kB\n"


UNUSABLE = {
    "Bad CRC-32": ("model.zip", flipped(zipped(MODEL), 2000)),
    "CRC check failed": ("model.tar.gz", flipped(tarred(MODEL), -6)),
    "not a zip file": ("model.zip", b"<html>Please sign in</html>"),
    "holds no config.json": ("model.zip", zipped({"readme.txt": b""})),
    "../out would land outside": ("model.zip", zipped({**MODEL, "../out": b""})),
    "../../out would land outside": ("model.tar.gz", tarred({**MODEL, "../../out": b""})),
    "is a link": ("model.tar.gz", tarred({"config.json": b""}, tarfile.SYMTYPE)),
}


@pytest.mark.parametrize("message", UNUSABLE)
def test_an_unusable_archive_leaves_nothing_behind(server, tmp_path, message):
    name, content = UNUSABLE[message]
    offer(server, content, name)
    with pytest.raises(InputError, match=f"{server.url}/{name} is unusable.*{message}"):
        download(["comet"], tmp_path / "data")
    assert files_in(tmp_path) == {}
    assert [path.name for path in (tmp_path / "data").iterdir()] == [".downloads"]


def test_a_wrong_checksum_is_refused(server, tmp_path):
    offer(server, zipped(MODEL), sha256="0" * 64)
    with pytest.raises(InputError, match="its SHA-256 is not 000"):
        download(["comet"], tmp_path)


def test_users_files_stay_as_they_are(server, tmp_path):
    offer(server, zipped(MODEL))
    (tmp_path / "comet").mkdir()
    (tmp_path / "comet/weights.bin").write_bytes(b"mine")
    download(["comet"], tmp_path)
    assert files_in(tmp_path) == {"comet/config.json": b"{}", "comet/weights.bin": b"mine"}


def test_a_missing_file_names_its_address(server, tmp_path):
    offer(server, None)
    with pytest.raises(InputError, match=f"{server.url}/model.zip: the server answered 404"):
        download(["comet"], tmp_path)


def test_a_small_disk_is_refused_before_any_transfer(server, tmp_path, monkeypatch):
    offer(server, zipped(MODEL))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5000))
    with pytest.raises(InputError, match=r"needs about 6\.96kB, but .* has 5\.00kB free"):
        download(["comet"], tmp_path)
    assert server.starts == []


def test_two_downloads_cannot_share_a_folder(server, tmp_path):
    offer(server, zipped(MODEL))
    with FileLock(tmp_path / ".downloads/lock"), pytest.raises(InputError, match="Another"):
        download(["comet"], tmp_path)


def test_an_unknown_name_gets_the_nearest_one(tmp_path):
    plan.CATALOG.update({name: [] for name in CATALOG})
    with pytest.raises(InputError, match="Did you mean 'aokvqa'"):
        download(["A-OKVQA"], tmp_path)


def test_either_year_of_coco_will_do_once_it_is_complete(tmp_path):
    train2014 = CATALOG["aokvqa"][1]
    small = train2014._replace(equivalent=tuple(a._replace(files=2) for a in train2014.equivalent))
    for name in "coco/train2017/1.jpg", "coco/train2017/2.jpg", "val2017/3.jpg", "val2017/4.jpg":
        assert not small.is_in(tmp_path)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert small.is_in(tmp_path)


def test_the_catalog_gives_the_official_names():
    places = {a.name: f"{a.folder}/{a.pattern}" for group in CATALOG.values() for a in group}
    assert len(places) == 27
    for name, place in {
        "v2_Questions_Test_mscoco.zip": "vqa/v2_OpenEnded_mscoco_test2015_questions.json",
        "v2_Annotations_Val_mscoco.zip": "vqa/v2_mscoco_val2014_annotations.json",
        "mscoco_val2014_annotations.json.zip": "okvqa/mscoco_val2014_annotations.json",
        "Annotations_Val_abstract_v002.zip": "abstract/abstract_v002_val2015_annotations.json",
        "scene_img_abstract_v002_binary_val2017.zip": (
            "abstract/scene_img_abstract_v002_val2017/*.png"
        ),
    }.items():
        assert places[name] == place
