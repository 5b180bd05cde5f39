"""numba's cache only saves time: whatever state it is in, the function runs."""

import runpy

import pytest

from mpfl_sim.base import compiled

SOURCE = "from mpfl_sim.base.compiled import compiled\n\n@compiled\ndef scaled(x):\n    return {} * x\n"


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Gives scaled(1) in a fresh copy of the module, and whether its code came from the cache."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "small.py").write_text(SOURCE.format(2))

    def call():
        scaled = runpy.run_path(str(tmp_path / "small.py"), run_name=__name__)["scaled"]
        return scaled(1), bool(scaled.stats.cache_hits)

    return call


def test_compiling_is_announced_once_and_loading_never(call, tmp_path, caplog):
    compiled._announce.cache_clear()
    call()
    (tmp_path / "small.py").write_text(SOURCE.format(30))
    call()
    assert [record.name for record in caplog.records if "Compiling" in record.message] == ["mpfl_sim"]
    compiled._announce.cache_clear()
    caplog.clear()
    assert call() == (30, True) and not caplog.records


def flip(data):
    middle = len(data) // 2
    return data[:middle] + bytes(byte ^ 0xFF for byte in data[middle : middle + 8]) + data[middle + 8 :]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-40], lambda data: bytes(len(data)), flip])
def test_a_damaged_file_is_compiled_and_written_again(call, tmp_path, ending, damage):
    call()
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(damage(path.read_bytes()))
    assert [call(), call()] == [(2, False), (2, True)]


def test_a_cache_that_cannot_be_written_is_done_without(call, tmp_path):
    resource = pytest.importorskip("resource")
    call()
    (tmp_path / "small.py").write_text(SOURCE.format(30))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, before[1]))  # the index fits, and the code does not
    try:
        limited = call()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    # The new index now points to the old source's code.
    assert [limited, call(), call()] == [(30, False), (30, False), (30, True)]
