import json
import os
import re
import signal
import socket
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from benchmarks.scratch import process_table
from config.management.commands.serve import listen
from tests.engine import eventually


@contextmanager
def serving(installation, *arguments):
    process = installation.start("serve", "--port", 0, *arguments)
    try:
        process.port = int(re.search(r"http://127\.0\.0\.1:(\d+)/admin/", process.stdout.readline())[1])
        yield process
    finally:
        process.terminate()
        process.communicate(timeout=60)


def get(server, path, **headers):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


def descendants(ancestor, table):
    children = {pid for pid, process in table.items() if process.parent == ancestor}
    return children.union(*(descendants(child, table) for child in children))


def worker_of(server):
    table = process_table()
    return {pid for pid, process in table.items() if process.parent == server.pid and " worker" in process.command}


def test_serves_replaces_dead_workers_and_leaves_no_orphan_when_killed(own):
    with serving(own, "--workers", 1) as server:
        assert get(server, "/").getheader("Location") == "/admin/"
        assert get(server, "/admin/login/").status == 200
        assert get(server, "/static/unfold/css/styles.css").status == 200
        with closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
            for _ in range(2):  # A refusal reaches a client that sends all before it reads, and keeps its connection.
                connection.request("POST", "/api/v1/usage", bytes(20 * 2**20))
                assert json.load(connection.getresponse())["status"] == 401
        eventually(lambda: get(server, "/health").status == 200)
        family = descendants(server.pid, process_table())

        [worker] = worker_of(server)
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: any(descendants(new, process_table()) for new in worker_of(server) - {worker}))
        family |= descendants(server.pid, process_table())

        server.kill()
        eventually(lambda: not family & process_table().keys())


def test_logs_json_and_stops_at_ctrl_c(own):
    own = own.using(LOG_FORMAT="json", ALLOWED_HOSTS="billing.example.com")
    with serving(own, "--no-workers") as server:
        assert get(server, "/admin/login/", Host="billing.example.com").status == 200
        assert get(server, "/missing").status == 404
        family = descendants(server.pid, process_table())
        server.send_signal(signal.SIGINT)
        assert server.wait(timeout=60) == 0
        assert not family & process_table().keys()
        advice, *log = server.stderr.read().splitlines()
    assert "createsuperuser" in advice
    assert [json.loads(line)["message"] for line in log] == ["Not Found: /missing"]


def test_the_first_connection_has_no_delay():
    with listen("127.0.0.1", 0) as server, socket.create_connection(server.getsockname()), server.accept()[0] as served:
        assert served.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_port_in_use_is_one_line(own):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert own.refusal("serve", "--port", port).startswith(f"Port {port} is in use.")
