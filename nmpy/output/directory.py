"""Atomic publication of a run's output files, which never overwrites a file that nmpy did not write."""

import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from nmpy.common.errors import Diagnostic, InputError, Position, RunError
from nmpy.output.listing_header import find_output_files
from nmpy.output.manifest import (
    Manifest,
    ManifestEntry,
    RunOutcome,
    compute_file_digest,
    get_file_key,
    get_manifest_path,
    is_psn_directory,
    is_run_output,
    read_manifest,
)

RUN_SUFFIXES = ".lst .ext .phi .phm .cov .cor .coi .grd .shk .shm .xml .cpu .rmt .smt .ets .clt .cnv .vpd"


class WriteError(RunError):
    """An operating system error while writing an output file."""


class OutputDirectory:
    """A context manager that holds a run's lock and writes its output to hidden temporary files.

    `publish_files` renames them, so a killed run leaves the previous output unchanged. `.nmpy/run1.json`
    holds the digest of each file that run1 wrote; a file that matches no manifest is unmanaged and is never
    deleted. Methods raise InputError for an invalid output path and WriteError for an operating system error.
    """

    def __init__(self, control: Path, listing: Path, notify: Callable[[Diagnostic], None]) -> None:
        self._root, self._stem = control.parent.resolve(), control.stem
        self._listing, self._notify = resolve_parent(listing), notify
        self._control_name, self._manifest_path = control.name, get_manifest_path(control)
        self._metadata_directory = self._manifest_path.parent
        self._standard_files = {self._root / (self._stem + suffix) for suffix in RUN_SUFFIXES.split()}
        self._temporary_suffix = f".{hashlib.sha256(os.fsencode(self._manifest_path)).hexdigest()[:8]}.part"
        self._run_lock = FileLock(self._metadata_directory / f"{self._stem}.run.lock", blocking=False)
        self._protected_inputs = {resolve_parent(control): "the control stream"}
        self._inputs: set[Path] = set()  # not archived with the previous run
        self._reserved: set[Path] = set()
        self._persistent = {self._listing}  # not archived by a later run
        self._appended: set[Path] = set()  # their temporary files start with the existing content
        self._temporary_files: dict[Path, Path] = {}
        self._resolve_parent_cached = cache(resolve_parent)  # every subproblem writes to the same few files

    def __enter__(self) -> "OutputDirectory":
        with _translate_os_errors(self._root):
            self._metadata_directory.mkdir(parents=True, exist_ok=True)
            try:
                self._run_lock.acquire()
            except Timeout:
                raise RunError(Diagnostic(f"{self._stem} is already running in {self._root}")) from None
        return self

    def __exit__(self, *_: object) -> None:
        """Delete unpublished temporary files, including those of a killed run with the same stem."""
        try:
            for directory in {
                self._root,
                self._metadata_directory,
                *(path.parent for path in self._reserved),
            }:
                for temporary_file in directory.glob(f".*{self._temporary_suffix}"):
                    temporary_file.unlink(missing_ok=True)
        finally:
            self._run_lock.release()

    def protect_input(self, path: Path, role: str) -> None:
        """Reject any output at `path`. `role` describes the input in the error message."""
        self._protected_inputs[resolve_parent(path)] = role

    def register_input(self, path: Path) -> None:
        """Exclude the input `path` from archiving, unless this run writes a file of that name."""
        self._inputs |= {resolve_parent(path), Path(os.path.realpath(path))}

    def reserve_output(
        self, path: Path, position: Position | None = None, *, persistent: bool = False
    ) -> None:
        """Validate an output path. A `persistent` file is retained by later runs that do not write it."""
        path = resolve_parent(path)
        self._reject_protected_path(path, position)
        with _translate_os_errors(path):
            if path.exists() and not path.is_file():
                raise InputError(Diagnostic(f"cannot write {path}: it is not a regular file", position))
            if not path.parent.is_dir():
                raise InputError(Diagnostic(f"cannot write {path}: its directory does not exist", position))
        self._reserved.add(path)
        if persistent:
            self._persistent.add(path)

    def check_writable(self) -> None:
        """Raise WriteError before the fit if a reserved file cannot be created."""
        for path in self._reserved - self._temporary_files.keys():
            with _translate_os_errors(path):
                self._get_temporary_path(path).touch()
                self._get_temporary_path(path).unlink()

    def get_temporary_file(self, path: Path) -> Path | None:
        """Return the temporary file of `path`, or None if this run has not written `path`."""
        return self._temporary_files.get(resolve_parent(path))

    def write_file(self, path: Path, chunks: Iterable[bytes], *, append: bool = False) -> None:
        """Write `chunks` to the temporary file of `path`, replacing its content unless `append` is set."""
        path = self._resolve_parent_cached(path)
        if path not in self._reserved:
            self.reserve_output(path)
        mode = "ab" if append and path in self._temporary_files else "wb"
        with (
            _translate_os_errors(path),
            self._temporary_files.setdefault(path, self._get_temporary_path(path)).open(
                mode
            ) as temporary_file,
        ):
            temporary_file.writelines(chunks)

    def add_header_and_footer(self, path: Path, header: bytes, footer: bytes) -> None:
        """Insert `header` before and `footer` after the content written to `path`."""
        with _translate_os_errors(path):
            self.write_file(path, [footer], append=True)
            temporary_file = self._temporary_files[resolve_parent(path)]
            body_path = temporary_file.replace(self._get_temporary_path(temporary_file))
            with body_path.open("rb") as body:
                self.write_file(path, itertools.chain([header], body))
            body_path.unlink()

    def copy_previous_content(self, path: Path) -> None:
        """Initialize the temporary file from `path`, if that is unmodified output of nmpy."""
        path = resolve_parent(path)
        with _translate_os_errors(path):
            if self._is_managed_file(path):
                shutil.copyfile(path, self._temporary_files.setdefault(path, self._get_temporary_path(path)))
                self._appended.add(path)

    def discard_file(self, path: Path) -> None:
        """Delete the temporary file of `path`, so that it is not published."""
        if temporary_file := self._temporary_files.pop(resolve_parent(path), None):
            temporary_file.unlink(missing_ok=True)

    def has_previous_results(self) -> bool:
        """Return whether a listing or side file exists, other than those of a run without results."""
        with _translate_os_errors(self._root):
            previous = read_manifest(self._manifest_path)
            paths = self._standard_files | {self._listing}
            if previous.outcome is RunOutcome.FAILED:
                paths -= {path for path, entry in self._find_unmodified(previous).items() if entry.is_latest}
            return any(path.is_file() for path in paths)

    def publish_files(self, outcome: RunOutcome = RunOutcome.COMPLETE) -> None:
        """Archive the previous run and rename the temporary files. An exception rolls back every move.

        The previous files are deleted last, so a killed process leaves them in the archive directory.
        """
        for path in self._temporary_files:
            self._reject_protected_path(path, None)
        with _translate_os_errors(self._root), FileLock(self._metadata_directory / "publish.lock"):
            previous = read_manifest(self._manifest_path)
            unmodified = self._find_unmodified(previous)
            superseded = self._find_superseded(unmodified, outcome)
            unmanaged = {path for path in superseded - unmodified.keys() if not self._is_managed_file(path)}
            disposable = superseded & self._appended
            if self._can_discard_previous(previous, outcome, superseded):
                disposable |= {
                    path
                    for path in superseded
                    if path in unmodified and self._has_same_control(unmodified[path])
                }
            remaining = {path: entry for path, entry in unmodified.items() if path not in superseded}
            # Written before anything moves, so that a full disk stops here.
            self._get_temporary_path(self._manifest_path).write_text(
                self._build_manifest(remaining, outcome).format_json()
            )
            unmanaged_archive, archive = self._choose_archive("nonmem"), self._choose_archive("previous")
            targets = {
                path: self._get_archived_path(path, unmanaged_archive if path in unmanaged else archive)
                for path in sorted(superseded, key=self._listing.__ne__)
            }
            self._move_files(targets)
            for path in disposable:
                targets[path].unlink()
            if disposable and not superseded - unmanaged - disposable:
                shutil.rmtree(archive)
        self._report_files("Moved earlier files that nmpy did not write into", unmanaged, unmanaged_archive)
        self._report_files(
            "Moved the files of a previous run into", superseded - unmanaged - disposable, archive
        )
        outdated = {
            path
            for path, entry in remaining.items()
            if entry.is_latest and self._has_same_control(entry) and not entry.is_persistent
        }
        self._report_files("Left in place, from a previous run", outdated - self._all_inputs)

    @property
    def _all_inputs(self) -> set[Path]:
        return self._inputs | self._protected_inputs.keys()

    def _find_unmodified(self, manifest: Manifest) -> dict[Path, ManifestEntry]:
        entries = {self._root / name: entry for name, entry in manifest.files.items()}
        return {
            path: entry
            for path, entry in entries.items()
            if entry.digest and compute_file_digest(path) == entry.digest
        }

    def _has_same_control(self, entry: ManifestEntry) -> bool:
        return entry.control in (None, self._control_name)

    def _find_superseded(self, unmodified: dict[Path, ManifestEntry], outcome: RunOutcome) -> set[Path]:
        """Return the existing files that this run overwrites or that could be confused with its results."""
        paths = self._standard_files - {path for path, entry in unmodified.items() if entry.is_persistent}
        if outcome is RunOutcome.FAILED:
            paths |= {
                path
                for path, entry in unmodified.items()
                if entry.is_latest and self._has_same_control(entry) and not entry.is_persistent
            }
        else:
            paths |= self._reserved - self._persistent
        for listing in {self._listing, self._root / f"{self._stem}.lst"} - unmodified.keys():
            if listing.is_file() and not self._is_managed_file(listing):
                named_paths = map(resolve_parent, find_output_files(listing, self._root))
                paths.update(path for path in named_paths if not self._is_managed_file(path))
        return {path for path in (paths - self._all_inputs).union(self._temporary_files) if path.is_file()}

    def _can_discard_previous(self, previous: Manifest, outcome: RunOutcome, superseded: set[Path]) -> bool:
        """Return whether this run replaces the previous run of the same control stream."""
        if superseded & self._inputs:
            return False
        if previous.outcome is RunOutcome.FAILED:
            return True
        is_repeated_evaluation = outcome is previous.outcome is RunOutcome.EVALUATION
        has_same_listing = previous.listing in (None, self._get_key(self._listing))
        return has_same_listing and (outcome is RunOutcome.COMPLETE or is_repeated_evaluation)

    def _build_manifest(self, remaining: dict[Path, ManifestEntry], outcome: RunOutcome) -> Manifest:
        files = {self._get_key(path): replace(entry, is_latest=False) for path, entry in remaining.items()}
        for path, temporary_file in self._temporary_files.items():
            files[self._get_key(path)] = ManifestEntry(
                compute_file_digest(temporary_file), path in self._persistent, self._control_name
            )
        return Manifest(files, self._get_key(self._listing), outcome)

    def _choose_archive(self, label: str) -> Path:
        """Return an unused directory path. PsN cannot remove a working directory with a subdirectory."""
        parent = self._metadata_directory if is_psn_directory(self._root) else self._root
        paths = (parent / f"{self._stem}.{label}{f'.{n}' * (n > 1)}" for n in itertools.count(1))
        return next(path for path in paths if not os.path.lexists(path))

    def _get_archived_path(self, path: Path, archive: Path) -> Path:
        return archive / path.relative_to(self._root if path.is_relative_to(self._root) else path.anchor)

    def _move_files(self, targets: dict[Path, Path]) -> None:
        """Archive the superseded files, then rename the manifest and temporary files, the listing last."""
        moves = list(targets.items())
        if self._manifest_path.exists():
            moves.append(
                (self._manifest_path, self._get_temporary_path(self._manifest_path.with_suffix(".backup")))
            )
        moves.append((self._get_temporary_path(self._manifest_path), self._manifest_path))
        moves += [
            (self._temporary_files[path], path)
            for path in sorted(self._temporary_files, key=self._listing.__eq__)
        ]
        with ExitStack() as rollback:
            for source, target in moves:
                for directory in reversed([parent for parent in target.parents if not parent.exists()]):
                    directory.mkdir()
                    rollback.callback(directory.rmdir)
                rollback.callback(_undo_move, source, target)
                shutil.move(source, target)
            rollback.pop_all()
        self._temporary_files.clear()

    def _report_files(self, message: str, paths: set[Path], archive: Path | None = None) -> None:
        if paths:
            destination = f" {os.path.relpath(archive, self._root)}/" if archive else ""
            self._notify(
                Diagnostic(f"{message}{destination}: {', '.join(sorted(map(self._get_key, paths)))}")
            )

    def _is_managed_file(self, path: Path) -> bool:
        """Return whether a manifest in this directory has the current digest of `path`."""
        return is_run_output(self._root / self._control_name, self._get_key(path), compute_file_digest(path))

    def _reject_protected_path(self, output: Path, position: Position | None) -> None:
        for path, role in self._protected_inputs.items():
            with suppress(OSError):
                if output == path or output.samefile(path):
                    message = f"the output {output.name} would overwrite {role}"
                    raise InputError(Diagnostic(message, position, "Give the output another name."))

    def _get_temporary_path(self, path: Path) -> Path:
        return path.with_name(f".{path.name}{self._temporary_suffix}")

    def _get_key(self, path: Path) -> str:
        return get_file_key(self._root, path)


def resolve_parent(path: Path) -> Path:
    """Return `path` with its parent resolved. A symbolic link in the last component is not followed."""
    return path.parent.resolve() / path.name


def _undo_move(source: Path, target: Path) -> None:
    """If `source` still exists, `target` is at most an incomplete copy from another file system."""
    if os.path.lexists(source):
        target.unlink(missing_ok=True)
    else:
        shutil.move(target, source)


@contextmanager
def _translate_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(Diagnostic(f"cannot write {path}: {error.strerror or error}")) from None
