import shutil
import sqlite3
from contextlib import closing

import pytest

from meshnode.relayfallback.chain import store as store_module
from meshnode.relayfallback.chain.store import FORMAT_VERSION, ChainStore


def fill(store, name, count):
    log = store.log(name)
    log.begin(b"charter of " + name.encode())
    for position in range(count):
        log.append(position, b"%d" % position, is_tick=position < 7, eventful=position in (2, 4))
    return log


def test_only_what_was_committed_is_there_after_a_crash(tmp_path):
    store = ChainStore(tmp_path / "chain.sqlite3")
    log = fill(store, "one", 10)
    store.commit()
    log.append(10, b"never sent", True, False)
    store.close()

    store = ChainStore(tmp_path / "chain.sqlite3")
    log = store.log("one")
    assert log.charter == b"charter of one"
    assert list(log.read(8)) == [b"8", b"9"]
    assert list(log.read(3, 5)) == [b"3", b"4"]
    assert list(log.outline()) == [b"2", b"4", b"6", b"9"]
    assert log.count_bytes() == 10
    store.close()


def test_a_position_takes_no_second_link():
    store = ChainStore(":memory:")
    log = fill(store, "one", 3)
    with pytest.raises(sqlite3.IntegrityError):
        log.append(2, b"another", True, False)
    store.close()


def test_deleting_a_match_frees_its_space_and_spares_the_others(tmp_path):
    path = tmp_path / "chain.sqlite3"
    store = ChainStore(path)
    fill(store, "kept", 3)
    fill(store, "'; DROP TABLE links; --", 300).append(300, bytes(2_000_000), False, False)
    store.commit()
    assert [store.delete("'; DROP TABLE links; --") for _ in range(3)] == [False, True, True]
    assert store.matches() == ["kept"]
    assert list(store.log("kept").read()) == [b"0", b"1", b"2"]
    assert list(fill(store, "new", 1).read()) == [b"0"]
    assert store.log("unknown").charter is None
    store.close()
    assert path.stat().st_size < 200_000


def test_a_foreign_or_later_file_is_refused_and_left_alone(tmp_path):
    later, foreign = tmp_path / "later", tmp_path / "foreign"
    database = sqlite3.connect(later)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    database.close()
    foreign.write_text("not a database " * 100)
    for path, cause in [(later, "later release"), (foreign, "not a database")]:
        before = path.read_bytes()
        with pytest.raises(ValueError, match=f"{path.name}: .*{cause}"):
            ChainStore(path)
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("stops_cleanly", "reboots", "goes_on"), [(False, False, True), (True, True, True), (False, True, False)]
)
def test_a_log_that_was_open_when_the_machine_went_down_takes_no_more_links(
    tmp_path, monkeypatch, stops_cleanly, reboots, goes_on
):
    monkeypatch.setattr(store_module, "BOOT_ID_PATH", boot_id := tmp_path / "boot_id")
    boot_id.write_text("first")
    (folder := tmp_path / "data").mkdir()
    with closing(ChainStore(folder / "chain")) as store:
        assert store.log("one").claim()
        fill(store, "one", 3)
        store.commit()
    with closing(ChainStore(folder / "chain")) as store:
        assert store.log("one").claim()
        crashed = shutil.copytree(folder, tmp_path / "crashed")
    boot_id.write_text("second" if reboots else "first")
    for _ in range(2):
        with closing(ChainStore((folder if stops_cleanly else crashed) / "chain")) as store:
            assert store.log("one").claim() == goes_on
            assert list(store.log("one").read()) == [b"0", b"1", b"2"]


def test_a_path_that_cannot_be_opened_is_named(tmp_path):
    with pytest.raises(ValueError, match="cannot open it"):
        ChainStore(tmp_path)


def test_links_that_another_match_undoes_by_filling_the_disk_never_pass_for_committed():
    with closing(ChainStore(":memory:")) as store:
        small, large = fill(store, "small", 1), fill(store, "large", 1)
        store.commit()
        store.database.execute("PRAGMA max_page_count = 20")
        small.append(1, b"undone", True, False)
        with pytest.raises(sqlite3.OperationalError, match="full"):
            large.append(1, bytes(1 << 20), True, False)
        assert list(small.read()) == [b"0"]
        for step in (lambda: small.append(2, b"after a gap", True, False), store.commit):
            with pytest.raises(sqlite3.OperationalError, match="undone"):
                step()
        fill(store, "next", 1)
        store.commit()


def test_the_write_ahead_log_stays_small(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_WAL_BYTES", 200_000)
    with closing(ChainStore(tmp_path / "chain")) as store:
        log = fill(store, "one", 0)
        for position in range(1000):
            log.append(position, bytes(600), True, False)
            store.commit()
            if store._copier and position % 10 == 0:
                store._copier.join()
        assert (tmp_path / "chain-wal").stat().st_size < 600_000
        assert log.count_bytes() == 600_000
