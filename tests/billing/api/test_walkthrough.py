"""docs/api.md is true. Its `shell-session` blocks run in one shell, and each command prints the lines below it."""

import re
import subprocess
import sys
from pathlib import Path

from tests.engine import ROOT, command_environment, drain, eventually
from tests.test_docs import EXAMPLE, check_console

PAGE = (ROOT / "docs/api.md").read_text()
SESSION = re.compile(r"^```shell-session\n(.*?)^```", re.M | re.S)
# A command goes on in the lines that are indented.
COMMAND = re.compile(r"^\$ (.*\n(?: .*\n)*)((?:[^$].*\n)*)", re.M)


def test_from_a_token_to_an_invoice(transactional_db, live_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in EXAMPLE.finditer(PAGE):
        if example["name"]:
            Path(example["name"]).write_text(example["file"])
        else:
            check_console(example["console"])
    commands, shown = zip(*COMMAND.findall("".join(SESSION.findall(PAGE))), strict=True)
    script = "printf '\\0'\n".join(commands).replace("http://127.0.0.1:8000", live_server.url)
    environment = command_environment(no_proxy="*")
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    shell = subprocess.Popen(["bash", "-c", script], env=environment, stdout=subprocess.PIPE, text=True)
    try:
        eventually(lambda: drain() or shell.poll() is not None)
    finally:
        shell.kill()
    assert [part.strip() for part in shell.communicate()[0].split("\0")] == [part.strip() for part in shown]
