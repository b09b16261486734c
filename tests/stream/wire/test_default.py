"""Who can open a stream for which nothing was chosen."""

import os
import stat
import tempfile
from pathlib import Path

import pytest

from depthmark.calibration import InputError
from depthmark.stream import Publisher, subscribe
from depthmark.stream.wire import default
from tests.streams import ANY_PORT, PATIENCE_S, in_background, plain_subscriber, replay, wait_until

pytestmark = pytest.mark.skipif(not default.HAS_IPC, reason="there are no Unix sockets here")


@pytest.fixture(autouse=True)
def temporary_folder(runtime_folder, monkeypatch, tmp_path_factory):
    tmp_path_factory.getbasetemp()  # or pytest would make its own in there
    monkeypatch.setattr(tempfile, "tempdir", str(runtime_folder))


def access(publisher):
    """The modes of the socket and of its folder, and the socket's group."""
    path = Path(publisher.endpoint.removeprefix("ipc://"))
    return *(stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)), path.stat().st_gid


def test_the_default_is_a_private_socket_that_an_earlier_subscriber_finds(runtime_folder):
    results = subscribe(timeout_s=PATIENCE_S)
    (runtime_folder / "depthmark").chmod(0o777)
    publisher = Publisher(replay=True, wait_for=1)
    assert publisher.endpoint == f"ipc://{runtime_folder}/depthmark/faces"
    assert access(publisher)[:2] == (0o700, 0o700)
    done = in_background(replay, publisher, 3)
    assert len(list(results)) == 3
    done.result(PATIENCE_S)


def test_a_runtime_folder_of_somebody_elses_is_passed_over_and_a_squatter_refused(
    runtime_folder, monkeypatch
):
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    for end in Publisher, subscribe:
        with pytest.raises(
            InputError, match=f"{runtime_folder}/depthmark-54321 is not a folder of"
        ):
            end()


def test_a_link_is_no_folder_of_ours(runtime_folder, tmp_path):
    (runtime_folder / "depthmark").symlink_to(tmp_path)
    with pytest.raises(InputError, match="is not a folder of yours"):
        subscribe()


@pytest.mark.parametrize("place", [None, "door/faces"])
def test_a_group_gets_a_socket_that_it_can_reach_or_a_warning(runtime_folder, place, caplog):
    gid = 54321 if os.getuid() == 0 else os.getgid()
    with Publisher(place and f"ipc://{runtime_folder}/{place}", group=str(gid)) as publisher:
        assert access(publisher) == (0o660, 0o711, gid)
        assert caplog.messages[0].endswith(f"until it may enter {runtime_folder}.")
        with subscribe(publisher.endpoint if place else None):
            wait_until(lambda: publisher.subscribers == 1)
    assert not list(runtime_folder.glob("*/*"))


@pytest.mark.parametrize(
    ("endpoint", "cause"), [(None, "no group called no such"), (ANY_PORT, "is for an ipc://")]
)
def test_a_group_that_cannot_be_used_is_named(endpoint, cause):
    with pytest.raises(InputError, match=cause):
        Publisher(endpoint, group="no such")


def test_without_ipc_the_default_is_loopback_for_the_holder_of_the_users_keys(monkeypatch):
    monkeypatch.setattr(default, "HAS_IPC", False)
    publisher = Publisher(replay=True, wait_for=2)
    assert publisher.endpoint.startswith("tcp://127.0.0.1:")
    done = in_background(replay, publisher, 3)
    with plain_subscriber(publisher.endpoint, b"") as keyless:
        ours = [subscribe(each, timeout_s=PATIENCE_S) for each in (None, publisher.endpoint)]
        assert [len(list(results)) for results in ours] == [3, 3]
        done.result(PATIENCE_S)
        assert not keyless.poll(0)
