"""The tools that move files between the controller, a store and the tenants."""

import io
import json
import os
import threading
from dataclasses import replace

import pytest

from vgpubench.platforms.kubernetes.in_pod.archive import BrokenArchive, files_under, pack, unpack, unpack_whole
from vgpubench.platforms.kubernetes.in_pod.store_client import StoreClient
from vgpubench.platforms.kubernetes.in_pod.store_server import StoreServer


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in files_under(folder)}


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "store/files/model"
    (folder / "bin").mkdir(parents=True)
    (folder / "weights é\n.bin").write_bytes(os.urandom(2_500_000))
    (folder / "empty").touch()
    (folder / "bin/server").write_text("#!/bin/sh")
    (folder / "bin/server").chmod(0o700)
    return folder


@pytest.fixture
def client(tmp_path, model):
    with StoreServer(tmp_path / "store", "127.0.0.1", 0, "secret") as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield StoreClient(tmp_path / "tenant1", "127.0.0.1", "secret", server.server_address[1])
        server.shutdown()


def test_an_archive_is_read_to_its_end_and_no_further(tmp_path, model):
    stream = io.BytesIO(b"".join(pack(model, files_under(model))) + b"more")

    unpack_whole(stream, tmp_path / "copy")

    assert contents(tmp_path / "copy") == contents(model)
    assert [file.name for file in files_under(tmp_path / "copy") if os.access(file, os.X_OK)] == ["server"]
    assert stream.read() == b"more"


@pytest.mark.parametrize("length", [0, 20, -1])
def test_an_archive_that_is_cut_short_leaves_nothing(tmp_path, model, length):
    archive = b"".join(pack(model, files_under(model)))

    with pytest.raises(BrokenArchive):
        unpack_whole(io.BytesIO(archive[:length]), tmp_path / "copies/model")

    assert list((tmp_path / "copies").iterdir()) == []


def test_no_entry_leads_outside_the_folder(tmp_path):
    (tmp_path / "logs").mkdir()

    for name in ("../outside", str(tmp_path / "outside")):
        with pytest.raises(BrokenArchive, match="lies outside"):
            unpack(io.BytesIO(json.dumps([[name, 1, False]]).encode() + b"\nx"), tmp_path / "logs")

    assert not (tmp_path / "outside").exists()


def test_the_store_serves_only_its_folders_and_only_with_the_token(tmp_path, client, model):
    (tmp_path / "private").mkdir()
    elsewhere = replace(client, root=tmp_path / "tenant2/store")

    with pytest.raises(BrokenArchive):
        replace(client, token="wrong").get("files/model")
    with pytest.raises(BrokenArchive):
        elsewhere.get("../private")
    client.get("files/model")

    assert contents(client.root / "files/model") == contents(model)


def test_an_engine_that_one_tenant_has_built_reaches_the_next(tmp_path, client):
    (client.root / "engines/a").mkdir(parents=True)
    (client.root / "engines/a/model.plan").write_text("built")
    (client.root / "engines/a.lock").touch()
    later = replace(client, root=tmp_path / "tenant2")

    client.put_new("engines")
    later.get_all("engines")
    sent = (tmp_path / "store/engines/a").stat().st_ino
    later.put_new("engines")

    assert (later.root / "engines/a/model.plan").read_text() == "built"
    assert (tmp_path / "store/engines/a").stat().st_ino == sent
