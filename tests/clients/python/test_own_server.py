"""TLS, passwords, a restart and power cuts, each on a server of its own. WIDEROW names the program."""

import os
import re
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import trustme
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster, NoHostAvailable
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.policies import ConstantReconnectionPolicy


@contextmanager
def serving(*arguments, port=0):
    command = [os.environ["WIDEROW"], "serve", "--listen", f"127.0.0.1:{port}", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(server.stdout.readline().rsplit(":", 1)[1])
        finally:
            server.terminate()
    assert server.returncode == 0


def test_a_driver_needs_tls_and_the_password(tmp_path):
    authority, users, pem = trustme.CA(), tmp_path / "users", tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    subprocess.run([os.environ["WIDEROW"], "user", users, "ada"], input=b"correct horse\n", check=True)
    tls = ssl.create_default_context()
    authority.configure_trust(tls)

    with serving("--temp", "--users", users, "--tls-certificate", pem, "--tls-key", pem) as port:

        def cluster(password, context):
            login = PlainTextAuthProvider("ada", password)
            options = context and {"server_hostname": "127.0.0.1"}
            return Cluster(["127.0.0.1"], port, auth_provider=login, ssl_context=context, ssl_options=options)

        with pytest.raises(NoHostAvailable, match="the name or the password is wrong"):
            cluster("wrong", tls).connect()
        with pytest.raises(NoHostAvailable):
            cluster("correct horse", None).connect()
        with cluster("correct horse", tls) as good:
            session, blobs = good.connect(), [(k, os.urandom(k * 3000)) for k in range(100)]
            session.execute("CREATE TABLE t (k int PRIMARY KEY, v blob)")
            execute_concurrent_with_args(session, session.prepare("INSERT INTO t (k, v) VALUES (?, ?)"), blobs)
            assert sorted(map(tuple, session.execute("SELECT k, v FROM t"))) == blobs


def test_a_prepared_statement_and_its_pages_outlive_the_server(tmp_path):
    with serving(tmp_path) as port:
        soon = ConstantReconnectionPolicy(0.05, None)
        cluster = Cluster(["127.0.0.1"], port, reconnection_policy=soon, reprepare_on_up=False)
        session = cluster.connect()
        session.execute("CREATE TABLE t (p int, c int, PRIMARY KEY (p, c))")
        for c in range(5):
            session.execute("INSERT INTO t (p, c) VALUES (0, %s)", [c])
        select = session.prepare("SELECT c FROM t WHERE p = ?")
        select.fetch_size = 3
        first = session.execute(select, [0])

    with serving(tmp_path, port=port), cluster:
        deadline = time.monotonic() + 60
        while True:
            try:
                rest = session.execute(select, [0], paging_state=first.paging_state)
                break
            except NoHostAvailable:
                assert time.monotonic() < deadline
                time.sleep(0.05)
        assert [row.c for row in [*first.current_rows, *rest]] == list(range(5))


def test_the_example_finds_that_a_retried_increment_counts_twice():
    with serving("--simulate", "--sync", "--crash-every", "200ms", "--log", "off") as port:
        run = subprocess.run(
            [sys.executable, "examples/retried_increment.py", str(port)], check=False, capture_output=True, text=True
        )
    acknowledged, rows, counter = map(int, re.findall(r"\d+", run.stdout))
    assert (run.returncode, rows) == (1, acknowledged)
    assert counter > acknowledged
