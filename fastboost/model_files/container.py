"""A file as blocks of bytes behind a header, with a checksum. This frame is the same in every version."""

import contextlib
import errno
import os
import secrets
import stat
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from .errors import ModelFileError
from .versions import current_version

SIGNATURE = b"\x89fastboost\r\n"
_HEADER = struct.Struct("<12sIQ")  # the signature, the version and the number of blocks
_CHECKSUM = struct.Struct("<I")
_CHUNK = 2**19  # bytes: still in the cache when they are summed


def write(path: str, blocks: Sequence[Any], version: int | None = None) -> None:
    """Each block is bytes or a flat uint8 array."""
    header = _HEADER.pack(SIGNATURE, current_version() if version is None else version, len(blocks))
    sizes, checksum = np.array(list(map(len, blocks)), "<u8").tobytes(), 0
    with _replacing(path) as file:
        for block in header, sizes, *blocks:
            for chunk in _chunks(block):
                checksum = zlib.crc32(chunk, checksum)
                file.write(chunk)
        file.write(_CHECKSUM.pack(checksum))


def read(path: str) -> tuple[int, list[np.ndarray]]:
    """The version and the blocks. No more is allocated than the file holds."""
    with open(path, "rb") as file:
        header, length = file.read(_HEADER.size), os.fstat(file.fileno()).st_size
        if not SIGNATURE.startswith(header[: len(SIGNATURE)]):
            raise ModelFileError(f"{path!r} is not a fastboost model file, or its first bytes were altered.")
        cut_short = ModelFileError(f"{path!r} is truncated or damaged: it is shorter than its header says.")
        if len(header) < _HEADER.size:
            raise cut_short
        _, version, n_blocks = _HEADER.unpack(header)
        if (room := length - _HEADER.size - 8 * n_blocks - _CHECKSUM.size) < 0:
            raise cut_short
        table = file.read(8 * n_blocks)
        sizes, checksum = np.frombuffer(table, "<u8").tolist(), zlib.crc32(header + table)
        if sum(sizes) > room:
            raise cut_short
        blocks = [np.empty(size, np.uint8) for size in sizes]
        for block in blocks:
            for chunk in _chunks(block):
                file.readinto(chunk)
                checksum = zlib.crc32(chunk, checksum)
        if file.read(_CHECKSUM.size + 1) != _CHECKSUM.pack(checksum):
            raise ModelFileError(f"{path!r} was altered or damaged: its checksum does not match.")
    if not 1 <= version <= current_version():
        raise ModelFileError(
            f"{path!r} has format version {version}, but this release reads versions 1 to "
            f"{current_version()}. Open it with a newer fastboost."
        )
    return version, blocks


def _chunks(block: Any) -> Iterator[memoryview]:
    view = memoryview(block)
    return (view[start : start + _CHUNK] for start in range(0, len(view), _CHUNK))


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """A draft beside the file, which takes its place once it is whole and on the disk."""
    target, earlier = os.path.realpath(path), _replaceable(path)
    folder = os.path.dirname(target)
    draft = os.path.join(folder, f".fastboost-{secrets.token_hex(8)}.tmp")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if earlier else 0o666)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        with open(descriptor, "wb") as file:
            if earlier:
                _copy_access(earlier, descriptor)
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, target)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
        raise
    with contextlib.suppress(OSError):  # the file is in place, and not every folder can be synced
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _replaceable(path: str) -> os.stat_result | None:
    """A rename would also replace a device, a pipe or a file that is write-protected."""
    try:
        earlier = os.stat(path)
    except FileNotFoundError:
        if not os.path.basename(path):  # names a folder, or nothing
            raise
        return None
    if not stat.S_ISREG(earlier.st_mode):
        code = errno.EISDIR if stat.S_ISDIR(earlier.st_mode) else errno.EINVAL
        raise OSError(code, "A model can be saved only as a regular file", path)
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
    return earlier


def _copy_access(earlier: os.stat_result, descriptor: int) -> None:
    for owner in (-1, earlier.st_gid), (earlier.st_uid, -1):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, *owner)
    os.fchmod(descriptor, stat.S_IMODE(earlier.st_mode))
