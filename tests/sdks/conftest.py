import json
import os
import subprocess
import time

import pytest
from clients import KINDS
from provider import Provider

# Long, since only a test that fails waits it out.
PATIENCE = 120


class Rienda:
    """One folder, its config and at most one daemon."""

    def __init__(self, folder):
        self.folder, self.daemon = folder, None

    def run(self, *args):
        command = [os.environ["RIENDA_BIN"], "--json", *args]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE)

    def ask(self, *args):
        ran = self.run(*args)
        assert ran.returncode == 0, ran
        return json.loads(ran.stdout)

    def configure(self, config):
        (self.folder / "config.toml").write_text(config)

    def serve(self, config):
        """Returns the daemon's URL."""
        self.configure(config)
        self.daemon = subprocess.Popen([os.environ["RIENDA_BIN"], "serve"], cwd=self.folder)
        deadline = time.monotonic() + PATIENCE
        while (status := self.run("status")).returncode != 0:
            assert self.daemon.poll() is None and time.monotonic() < deadline, status
            time.sleep(0.02)
        return f"http://{json.loads(status.stdout)['listen']}"


@pytest.fixture
def rienda(tmp_path):
    rienda = Rienda(tmp_path)
    yield rienda
    if rienda.daemon:
        rienda.daemon.kill()
        rienda.daemon.wait()


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
        provider.shutdown()


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param
