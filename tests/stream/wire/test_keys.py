import asyncio
import os
import shutil
import stat

import pytest
import zmq.auth

from depthmark.calibration import InputError
from depthmark.stream import Publisher, subscribe
from depthmark.stream.wire.keys import create_keys
from tests.streams import (
    ANY_PORT,
    PATIENCE_S,
    in_background,
    plain_subscriber,
    receive_all,
    replay,
    result,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs Unix permissions")


@pytest.fixture(autouse=True)
def keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return create_keys([tmp_path / name for name in ("camera", "clients/door", "stranger")])


@pytest.fixture
def guarded(tmp_path):
    def publisher(key="camera.key_secret", allow="clients", **options):
        return Publisher(ANY_PORT, key=tmp_path / key, allow=allow and tmp_path / allow, **options)

    return publisher


def test_allowed_clients_get_a_whole_replay(guarded):
    publisher = guarded(replay=True, wait_for=2)
    done = in_background(replay, publisher, 50)
    public, secret = zmq.auth.load_certificate("clients/door.key_secret")
    with plain_subscriber(
        publisher.endpoint,
        b"",
        curve_publickey=public,
        curve_secretkey=secret,
        curve_serverkey=zmq.auth.load_certificate("camera.key")[0],
    ) as plain:
        ours = subscribe(
            publisher.endpoint,
            timeout_s=PATIENCE_S,
            key="clients/door.key_secret",
            server_key="camera.key",
        )
        assert len(list(ours)) == len(receive_all(plain)[0]) == 50
    done.result(PATIENCE_S)


def read_until(publisher, results, condition):
    """Publish and read until a result comes, which is returned, or until `condition`."""
    for _ in range(PATIENCE_S * 20):
        publisher.publish(result())
        try:
            return next(results)
        except TimeoutError as error:
            if condition(str(error)):
                return None
    pytest.fail("neither happened")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "key"),
        ({"key": "stranger.key_secret", "server_key": "camera.key"}, "does not allow our key"),
        ({"key": "clients/door.key_secret", "server_key": "stranger.key"}, "key may be wrong"),
    ],
    ids=["no key", "not allowed", "wrong server key"],
)
def test_other_clients_get_nothing_and_are_told_why(guarded, options, cause):
    with guarded() as publisher:
        results = subscribe(publisher.endpoint, timeout_s=0.05, **options)
        assert read_until(publisher, results, lambda error: cause in error) is None
        assert results.status == {}
        assert publisher.subscribers == 0


def test_a_key_that_is_added_later_admits_a_waiting_client(guarded, tmp_path):
    (tmp_path / "clients/junk.key").write_text("not a key")
    with guarded() as publisher:
        results = subscribe(
            publisher.endpoint, timeout_s=0.05, key="stranger.key_secret", server_key="camera.key"
        )
        assert read_until(publisher, results, lambda error: "does not allow" in error) is None
        shutil.copy("stranger.key", "clients")
        assert read_until(publisher, results, lambda _: False).stream == publisher.stream


@posix_only
def test_a_secret_key_is_for_its_owner_alone(guarded, tmp_path):
    secret = tmp_path / "camera.key_secret"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    for mode in 0o644, 0o640, 0o444, 0o460:
        secret.chmod(mode)
        with pytest.raises(InputError, match="chmod 600"):
            guarded()
    secret.chmod(0o440)  # as systemd's LoadCredential shows it
    guarded().close()


def test_keys_need_no_event_loop(guarded, monkeypatch):
    """Windows' default one cannot wait for ZeroMQ."""
    monkeypatch.delattr(asyncio, "new_event_loop")
    with guarded() as publisher:
        keys = {"key": "clients/door.key_secret", "server_key": "camera.key"}
        results = subscribe(publisher.endpoint, timeout_s=0.05, **keys)
        assert read_until(publisher, results, lambda _: False)


def test_keys_are_overwritten_only_by_force(keys, tmp_path):
    before = keys[1].read_text()
    with pytest.raises(InputError, match="--force"):
        create_keys([tmp_path / "new", tmp_path / "camera"])
    assert keys[1].read_text() == before
    assert not (tmp_path / "new.key").exists()
    create_keys([tmp_path / "camera"], force=True)
    assert keys[1].read_text() != before


def test_a_key_file_that_went_through_windows_still_works(guarded, tmp_path):
    door = tmp_path / "clients/door.key"
    door.write_text(door.read_text(), encoding="utf-8-sig", newline="\r\n")
    with guarded() as publisher:
        results = subscribe(
            publisher.endpoint, timeout_s=0.05, key=f"{door}_secret", server_key="camera.key"
        )
        assert read_until(publisher, results, lambda _: False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key": "camera.key"}, "is a public key"),
        ({"key": "absent.key_secret"}, "no such key file"),
        ({"key": "notes"}, "is not a key file"),
        ({"key": "cut"}, "is damaged"),
        ({"allow": "absent"}, "holds a client's public key"),
        ({"allow": None}, "go together"),
    ],
)
def test_a_mistake_with_keys_is_named(guarded, tmp_path, options, cause):
    (tmp_path / "notes").write_text("hello")
    (tmp_path / "cut").write_text('curve\n    public-key = "abc')
    with pytest.raises(InputError, match=cause):
        guarded(**options)
