"""A place for a directory store that can be filled, made read-only and taken away."""

import errno
import os
import subprocess
from contextlib import contextmanager


def mount(*arguments):
    return subprocess.run(["mount", *map(str, arguments)], capture_output=True).returncode == 0


class Disk:
    """A small tmpfs if asked for and allowed, which takes root. Otherwise a plain directory."""

    def __init__(self, directory, use_tmpfs):
        self._volume, self._link = directory / "volume", directory / "disk"
        self._volume.mkdir()
        self._link.symlink_to(self._volume)
        self.store = self._link / "store"
        self.is_tmpfs = use_tmpfs and mount("-t", "tmpfs", "-o", "size=32m", "tmpfs", self._volume)

    def close(self):
        if self.is_tmpfs:
            self._unmount()

    @contextmanager
    def full(self):
        ballast = self._volume / "ballast"
        with ballast.open("wb", buffering=0) as file:
            try:
                for _ in range(64):
                    file.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC
        yield
        ballast.unlink()

    @contextmanager
    def read_only(self):
        """A second mount on top, as the trainer's open lock file forbids a remount."""
        assert mount("--bind", "-o", "ro", self._volume, self._volume)
        try:
            yield
        finally:
            self._unmount()

    @contextmanager
    def away(self):
        self._point_at(os.devnull)
        yield
        self._point_at(self._volume)

    def _point_at(self, target):
        new = self._link.with_suffix(".new")
        new.symlink_to(target)
        new.replace(self._link)

    def _unmount(self):
        subprocess.run(["umount", "--lazy", self._volume], check=True)
