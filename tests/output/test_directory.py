import errno
from concurrent.futures import ThreadPoolExecutor

import pytest

from nmpy.common.errors import InputError, RunError
from nmpy.output.directory import OutputDirectory

NONMEM_LISTING = """Mon Jan  1 00:00:00 UTC 2024
$PROBLEM old
$ESTIMATION MSFO=run1.msf
$TABLE ID FILE=sdtab1 ; FILE=notes.txt
NM-TRAN MESSAGES
"""


def open_directory(root, name="run1", notices=None):
    return OutputDirectory(
        root / f"{name}.ctl", root / f"{name}.lst", ([] if notices is None else notices).append
    )


def publish_files(root, files, name="run1"):
    notices = []
    with open_directory(root, name, notices) as directory:
        for file, text in files.items():
            directory.write_file(root / file, [text.encode()])
        directory.publish_files()
    return [notice.message for notice in notices]


def write_files(root, files):
    for name, text in files.items():
        (root / name).write_text(text)


def read_files(root):
    return {path.name: path.read_text() for path in root.iterdir() if path.is_file()}


def test_nonmem_run_is_archived_and_unrelated_files_are_unchanged(tmp_path):
    run_files = {
        "run1.lst": NONMEM_LISTING,
        "run1.cov": "c",
        "sdtab1": "t",
        "run1.msf": "m",
        "run1_ETAS.msf": "e",
    }
    other_files = {"run1.ctl": "model", "notes.txt": "n", "run10.ext": "x"}
    write_files(tmp_path, run_files | other_files)
    (notice,) = publish_files(tmp_path, {"run1.lst": "new"})
    assert read_files(tmp_path / "run1.nonmem") == run_files
    assert read_files(tmp_path) == other_files | {"run1.lst": "new"}
    assert "run1.nonmem/" in notice


def test_existing_archive_is_not_modified(tmp_path):
    for text in ("first", "second"):
        write_files(tmp_path, {"run1.lst": text})
        publish_files(tmp_path, {"run1.lst": "new"})
    assert read_files(tmp_path / "run1.nonmem") == {"run1.lst": "first"}
    assert read_files(tmp_path / "run1.nonmem.2") == {"run1.lst": "second"}


def test_a_rerun_removes_stale_side_files_and_keeps_edited_files_and_other_tables(tmp_path):
    publish_files(tmp_path, {"run1.lst": "1", "run1.cov": "1", "old.tab": "1", "run1.ext": "1"})
    write_files(tmp_path, {"run1.ext": "edited"})
    notices = publish_files(tmp_path, {"run1.lst": "2", "run1.ext": "2"})
    assert read_files(tmp_path) == {"run1.lst": "2", "run1.ext": "2", "old.tab": "1"}
    assert notices[-1] == "Left in place, from a previous run: old.tab"
    assert read_files(tmp_path / "run1.nonmem") == {"run1.ext": "edited"}


def test_corrupt_manifest_deletes_no_file(tmp_path):
    publish_files(tmp_path, {"run1.lst": "1", "run1.cov": "1"})
    (tmp_path / ".nmpy" / "run1.json").write_text('{"run1.cov": [')
    publish_files(tmp_path, {"run1.lst": "2"})
    assert read_files(tmp_path / "run1.nonmem") == {"run1.lst": "1", "run1.cov": "1"}


def test_persistent_file_is_retained_by_a_run_that_does_not_write_it(tmp_path):
    with open_directory(tmp_path) as directory:
        directory.reserve_output(tmp_path / "run1.msf", persistent=True)
        directory.write_file(tmp_path / "run1.msf", [b"m"])
        directory.publish_files()
    publish_files(tmp_path, {"run1.lst": "2"})
    assert read_files(tmp_path) == {"run1.lst": "2", "run1.msf": "m"}


def test_an_input_is_protected_under_any_of_its_names(tmp_path):
    write_files(tmp_path, {"data.csv": "d", "run1.ctl": "model"})
    (tmp_path / "alias").hardlink_to(tmp_path / "data.csv")
    with open_directory(tmp_path) as directory:
        directory.protect_input(tmp_path / "data.csv", "the data file")
        for name, role in (("alias", "the data file"), (".nmpy/../run1.ctl", "the control stream")):
            with pytest.raises(InputError, match=f"would overwrite {role}"):
                directory.write_file(tmp_path / name, [b"x"])


def test_full_disk_preserves_the_previous_run(tmp_path):
    def iter_chunks():
        yield b"half"
        raise OSError(errno.ENOSPC, "No space left on device")

    publish_files(tmp_path, {"run1.lst": "1", "sdtab": "1"})
    with pytest.raises(RunError, match="sdtab: No space left"), open_directory(tmp_path) as directory:
        directory.write_file(tmp_path / "run1.lst", [b"2"])
        directory.write_file(tmp_path / "sdtab", iter_chunks())
    assert read_files(tmp_path) == {"run1.lst": "1", "sdtab": "1"}


def test_concurrent_run_with_the_same_stem_is_rejected(tmp_path):
    with open_directory(tmp_path) as directory:
        directory.write_file(tmp_path / "run1.lst", [b"first"])
        with pytest.raises(RunError, match="already running"):
            publish_files(tmp_path, {"run1.lst": "second"})
        directory.publish_files()
    assert read_files(tmp_path) == {"run1.lst": "first"}


def test_runs_that_share_a_table_keep_every_version(tmp_path):
    names = [f"run{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        notices = list(pool.map(lambda name: publish_files(tmp_path, {"sdtab": name * 50_000}, name), names))
    assert sorted(path.read_text() for path in tmp_path.rglob("sdtab")) == [name * 50_000 for name in names]
    assert sorted(map(len, notices)) == [0] + [1] * 7


def test_header_and_footer_surround_the_written_content(tmp_path):
    with open_directory(tmp_path) as directory:
        directory.write_file(tmp_path / "run1.lst", [b"body\n"])
        directory.add_header_and_footer(tmp_path / "run1.lst", b"head\n", b"tail\n")
        directory.publish_files()
    assert read_files(tmp_path) == {"run1.lst": "head\nbody\ntail\n"}
