"""Sources that outgrow the memory that DuckDB may use."""

import os
import subprocess
import sys
import time

import duckdb
import pytest

from semma.data.sources.database import Database

SPILL = """
import sys
from semma.data.sources import database
database.MAX_MEMORY_BYTES = 40 * 10**6
connection = database.Database()
connection.query_arrow("CREATE TABLE t AS SELECT md5(CAST(range AS VARCHAR)) AS name FROM range(1500000)")
print(*connection.query_row("SELECT COUNT(name) FROM t"), flush=True)
sys.stdin.read()
"""


def test_what_was_spilled_to_disk_is_private_and_does_not_outlive_a_kill(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SPILL], env=environment, **pipes) as process:
        assert process.stdout.readline().strip() == b"1500000"
        (directory,) = tmp_path.iterdir()
        assert directory.stat().st_mode & 0o077 == 0
        assert any(path.is_file() for path in directory.rglob("*"))
        process.kill()
    for _ in range(200):
        if directory.exists():
            time.sleep(0.05)
    assert not list(tmp_path.iterdir())


def test_sql_cannot_read_or_write_files(tmp_path):
    (path := tmp_path / "secret.csv").write_text("a\n1\n")
    for sql in (f"SELECT * FROM read_csv('{path}')", f"COPY (SELECT 2) TO '{path}'"):
        with pytest.raises(duckdb.PermissionException):
            Database().query_row(sql)
