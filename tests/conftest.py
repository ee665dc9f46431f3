import subprocess
import sys

import pytest
from hypothesis import settings

import cyctrack
from cyctrack.cli.main import main

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CYCTRACK_CACHE", str(tmp_path / "cache"))
    # No test may reach a real archive: this folder does not exist.
    monkeypatch.setenv("CYCTRACK_MIRROR", "file:///nonexistent")


@pytest.fixture(scope="session")
def network():
    return cyctrack.load_weights()


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process. A traceback fails the test, as does another exit status."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["cyctrack", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        output = capsys.readouterr()
        assert stopped.value.code == status, output.err
        return output.out + output.err

    return run


@pytest.fixture
def torchrun():
    """Run the command as two processes."""

    def run(*arguments):
        launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
        launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
        command = [sys.executable, *launch, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run
