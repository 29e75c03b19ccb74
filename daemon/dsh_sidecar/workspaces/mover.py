"""The last step of a landing: a branch, an index and files move together, or not at all.

This runs as a process of its own, with the standard library alone, so it finishes even if its caller is
killed. It reads a plan from stdin, and prints why it changed nothing, or nothing if it landed.

It holds git's own locks on the index and the refs throughout. The files move first, since only they can
fail half way; git replaces a file and never writes into it, so a hard link keeps the old bytes to put back.
"""

import marshal
import os
import shutil
import signal
import subprocess
import sys

# With these words git refuses before it touches a file.
_UNTOUCHED = ("not uptodate", "would be overwritten", "would be removed", "would lose untracked")


class RefusedError(Exception):
    """Its arguments are a kind (`locked`, `moved`, `in_the_way` or `failed`) and git's words or the paths."""


class Mover:
    """`index` describes the files at `old`. With `keeps_index`, it is a snapshot, and the user's own stays.

    `proof` is a ref and the commit that it has once `updates` have taken effect.
    """

    def __init__(
        self,
        git: list[str],
        ref: str,
        listed_path: str,
        updates: str,
        proof: tuple[str, str],
        reason: str,
        git_dir: str | None = None,
        index: str = "",
        keeps_index: bool = False,
        old: str = "",
        new: str = "",
        added: tuple[str, ...] = (),
        replaced: tuple[str, ...] = (),
    ) -> None:
        self.git, self.ref, self.listed_path = git, ref, listed_path
        self.updates, self.proof, self.reason = updates, proof, reason
        self.git_dir, self.index, self.keeps_index = git_dir, index, keeps_index
        self.old, self.new, self.added, self.replaced = old, new, added, replaced
        self.folder = f"{git_dir}/dsh-sidecar-landing"

    def land(self) -> None:
        if self.git_dir is None:
            with self._prepare_refs() as transaction:
                self._require_same_checkout()
                self._commit(transaction)
            return
        lock = f"{self.git_dir}/index.lock"
        try:
            os.close(os.open(lock, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666))
        except FileExistsError:
            raise RefusedError("locked", lock) from None
        try:
            with self._prepare_refs() as transaction:
                self._require_same_checkout()
                self._move(transaction)
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)
            os.unlink(lock)

    def _prepare_refs(self) -> "subprocess.Popen[bytes]":
        """Locks the refs at their expected values. Closing the process's stdin gives them up unchanged."""
        pipe = subprocess.PIPE
        argv = [*self.git, "update-ref", "-m", self.reason, "--stdin"]
        transaction = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe)
        assert transaction.stdin
        assert transaction.stdout
        transaction.stdin.write(f"start\n{self.updates}prepare\n".encode())
        transaction.stdin.flush()
        if b"prepare: ok\n" not in transaction.stdout:
            words = os.fsdecode(transaction.communicate()[1])
            raise RefusedError("moved" if "but expected" in words else "failed", words)
        return transaction

    def _require_same_checkout(self) -> None:
        listed = self._run("for-each-ref", "--format=%(worktreepath)", self.ref).stdout
        if os.fsdecode(listed) != f"{self.listed_path}\n":
            raise RefusedError("moved", "the user has switched branch")

    def _commit(self, transaction: "subprocess.Popen[bytes]") -> None:
        words = transaction.communicate(b"commit\n")[1]
        ref, commit = self.proof
        # On a full disk, git may set the refs and then fail to log that for HEAD, or to compact its reftable.
        if transaction.returncode and self._run("rev-parse", ref).stdout.strip() != commit.encode():
            raise RefusedError("failed", os.fsdecode(words))

    def _move(self, transaction: "subprocess.Popen[bytes]") -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        os.mkdir(self.folder)
        os.environ["GIT_INDEX_FILE"] = shutil.copy2(self.index, f"{self.folder}/index")
        if in_the_way := self._untracked_in_the_way():
            raise RefusedError("in_the_way", in_the_way)
        kept = self._keep_old_files()
        read_tree = ("read-tree", "-m", "-u", "--no-recurse-submodules", self.old, self.new)
        moved = self._run(*read_tree)
        if b"not uptodate" in moved.stderr:
            # A file that was only touched looks edited until the index is refreshed.
            refreshed = self._run("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
            if refreshed.returncode:
                raise RefusedError("failed", os.fsdecode(refreshed.stderr))
            moved = self._run(*read_tree)
        words = os.fsdecode(moved.stderr)
        if moved.returncode and any(sign in words for sign in _UNTOUCHED):
            raise RefusedError("in_the_way", self._edited() or [words.strip()])
        try:
            if moved.returncode:
                raise RefusedError("failed", words)
            self._commit(transaction)
        except RefusedError:
            self._put_back(kept)
            raise
        if not self.keeps_index:
            os.replace(f"{self.folder}/index", self.index)

    def _untracked_in_the_way(self) -> list[str]:
        """Git would overwrite these without a word if they are ignored."""
        found: set[str] = set()
        for path in self.added:
            if os.path.isdir(path) and not os.path.islink(path):
                for folder, folders, files in os.walk(path):
                    links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
                    found.update(f"{folder}/{name}" for name in files + links)
                continue
            parts = path.split("/")
            for depth in range(1, len(parts) + 1):
                step = "/".join(parts[:depth])
                if os.path.islink(step) or not os.path.isdir(step):
                    found.update([step] if os.path.lexists(step) else [])
                    break
        return sorted(found - set(self.replaced))

    def _edited(self) -> list[str]:
        staged = self._run("diff-index", "-z", "--name-only", "--cached", self.old, "--").stdout
        unstaged = self._run("diff-files", "-z", "--name-only").stdout
        return sorted({*os.fsdecode(staged + unstaged).split("\0")} & {*self.added, *self.replaced})

    def _keep_old_files(self) -> dict[str, str]:
        kept = {}
        for number, path in enumerate(self.replaced):
            if os.path.islink(path) or os.path.isfile(path):
                kept[path] = f"{self.folder}/{number}"
                try:
                    os.link(path, kept[path], follow_symlinks=False)
                except OSError:  # The work tree is on another file system, or one without links.
                    shutil.copy2(path, kept[path], follow_symlinks=False)
        return kept

    def _put_back(self, kept: dict[str, str]) -> None:
        for path in (*self.added, *self.replaced):
            is_ours = os.path.realpath(os.path.dirname(path)) == os.path.abspath(os.path.dirname(path))
            if (
                is_ours
                and (os.path.islink(path) or os.path.isfile(path))
                and not _is_same(path, kept.get(path))
            ):
                os.unlink(path)
        for path in self.added:
            try:  # noqa: SIM105 - contextlib costs a millisecond to import
                os.removedirs(os.path.dirname(path))
            except OSError:
                pass
        for path, copy in kept.items():
            if not os.path.lexists(path):
                os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
                shutil.move(copy, path)

    def _run(self, *args: str) -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run([*self.git, *args], capture_output=True, check=False)


def _is_same(path: str, copy: str | None) -> bool:
    """Whether git has left the file alone."""
    if copy is None:
        return False
    now, before = os.lstat(path), os.lstat(copy)
    return (now.st_mtime_ns, now.st_size) == (before.st_mtime_ns, before.st_size)


def main() -> None:
    # Blocked, not ignored: git inherits the mask, but would catch an ignored signal and drop its locks.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT, signal.SIGHUP))
    mover = Mover(**marshal.load(sys.stdin.buffer))
    try:
        mover.land()
    except RefusedError as refusal:
        marshal.dump(refusal.args, sys.stdout.buffer)
    except OSError as error:
        marshal.dump(("failed", str(error)), sys.stdout.buffer)


if __name__ == "__main__":
    main()
