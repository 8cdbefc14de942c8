"""The tests' own PostgreSQL can be frozen, killed and restarted. The tests of Redis show that for theirs."""

import socket

import pytest

from servers import PATIENCE, postgres_server

ASK_FOR_TLS = bytes.fromhex("0000000804d2162f")


def answers(server, seconds=PATIENCE):
    with socket.create_connection(("127.0.0.1", server.port), seconds) as connection:
        connection.sendall(ASK_FOR_TLS)
        return connection.recv(1) == b"N"


def test_postgres_comes_back_from_every_fault():
    with postgres_server() as server:
        server.freeze()
        with pytest.raises(TimeoutError):
            answers(server, 0.2)
        server.thaw()
        assert answers(server)
        server.kill()
        with pytest.raises(ConnectionRefusedError):
            answers(server)
        server.restart()
        assert answers(server)
        server.freeze()
        server.restart()
        assert answers(server)
