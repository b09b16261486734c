"""The examples on the page about the stream, which also try `listen` and `keys`."""

import json
import re
import shlex
import subprocess

import pytest
from typer.testing import CliRunner

from depthmark.stream import Publisher, Result
from depthmark.tools.cli import app
from depthmark.tools.watched_run import DEPTHMARK
from tests.docs.pages import blocks
from tests.streams import ANY_PORT, PATIENCE_S, check_schema, in_background, replay


@pytest.mark.parametrize(
    ("code", "lines"),
    list(zip(blocks("stream.md", "python"), (9, 9, 18, 9), strict=True)),
    ids=["plain loop", "asyncio", "visits", "pyzmq"],
)
def test_each_subscriber_finds_the_default_socket_and_prints_its_lines(code, lines, capsys):
    done = in_background(replay, Publisher(replay=True, wait_for=1), 9)
    in_background(exec, code, {}).result(PATIENCE_S)
    done.result(PATIENCE_S)
    assert len(capsys.readouterr().out.splitlines()) == lines


def test_the_record_is_a_valid_one():
    (record,) = map(json.loads, blocks("stream.md", "json"))
    check_schema(record)
    assert Result.from_map(record).to_map() == record


def test_keys_run_and_listen_work_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    on_loopback = blocks("stream.md", "sh")[0].replace("tcp://0.0.0.0:5556", ANY_PORT)
    keys, run, listen = (shlex.split(line)[1:] for line in on_loopback.splitlines())
    assert len(CliRunner().invoke(app, keys).stdout.splitlines()) == 4

    with subprocess.Popen([*DEPTHMARK, *run], stderr=subprocess.PIPE, text=True) as publisher:
        try:
            listen[1] = next(filter(None, (re.search(r"tcp://\S+", s) for s in publisher.stderr)))[
                0
            ]
            listen = [*DEPTHMARK, *listen, "--timeout", str(PATIENCE_S)]
            with subprocess.Popen(listen, stdout=subprocess.PIPE) as listener:
                first = listener.stdout.readline()
                publisher.terminate()
                rest = listener.stdout.readlines()
        finally:
            publisher.terminate()
    assert (publisher.returncode, listener.returncode) == (0, 0)
    for line in (first, *rest):
        check_schema(json.loads(line))
    assert json.loads(first)["source"] == "demo"
