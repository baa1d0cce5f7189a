"""Where a store's files lie: a folder, or a prefix in an S3 bucket. Each file appears whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.fs

from ..config.values import bucket_uri
from ..errors import NightbenchError
from ..local import caches, home, proxies
from ..local.secrets import without_credentials

_S3_ATTEMPTS = 6  # With their pauses, they outlast a restart of the server.


def place_at(location: Path | str) -> "Folder":
    if "://" in str(location):
        return Bucket(bucket_uri(str(location)))
    return Folder(Path(location).expanduser())


class Folder:
    def __init__(self, folder: Path) -> None:
        self.folder, self.shown = folder, str(folder)

    def require_writable(self) -> None:
        """It makes no folder, since the store's mount may be away."""
        nearest = next(
            path for path in (self.folder, *self.folder.absolute().parents) if os.path.lexists(path)
        )
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise NightbenchError(
                f"cannot store results in {self.folder}: {nearest} is not a writable folder"
            )

    def exists(self) -> bool:
        return self.folder.is_dir()

    def names(self, folder: str) -> list[str]:
        """The files and folders in `folder`."""
        return sorted(path.name for path in (self.folder / folder).glob("[!.]*"))

    def file(self, name: str) -> Path | None:
        return self.folder / name if (self.folder / name).is_file() else None

    def write(self, name: str, data: bytes) -> None:
        file = self.folder / name
        partial = file.with_name(f".{file.name}.{secrets.token_hex(3)}")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as output:
                    output.write(data)
                    output.flush()
                    os.fsync(output.fileno())
                partial.rename(file)
            finally:
                partial.unlink(missing_ok=True)
        except OSError as error:
            raise NightbenchError(f"cannot write {file}: {error.strerror or error}") from None

    def drop_copy(self, name: str) -> None:
        """Delete a bucket's cached copy of the file. A plain folder has none."""

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        shutil.rmtree(self.folder / folder, ignore_errors=True)


class Bucket(Folder):
    """Its folder is a cache of the files that have been read, which never change."""

    def __init__(self, uri: str) -> None:
        super().__init__(caches.entry("stores", home.key(uri)))
        self.shown, self._root = uri, uri.removeprefix("s3://")
        with self._failing_to("open"):
            self._s3 = _connect()
        self._sizes: dict[str, int] = {}

    def require_writable(self) -> None:
        name = f"{self._root}/.{secrets.token_hex(8)}"
        with self._failing_to("store results in"):
            self._s3.open_output_stream(name).close()
            self._s3.delete_file(name)

    def exists(self) -> bool:
        with self._failing_to("read"):
            return bool(self._s3.get_file_info(self._root).type == pyarrow.fs.FileType.Directory)

    def names(self, folder: str) -> list[str]:
        with self._failing_to("read"):
            found = self._s3.get_file_info(
                pyarrow.fs.FileSelector(f"{self._root}/{folder}".rstrip("/"), allow_not_found=True)
            )
        self._sizes |= {f"{folder}/{info.base_name}": info.size for info in found if info.is_file}
        return sorted(info.base_name for info in found if not info.base_name.startswith("."))

    def file(self, name: str) -> Path | None:
        with self._failing_to("read"):
            if name not in self._sizes:
                info = self._s3.get_file_info(f"{self._root}/{name}")
                if not info.is_file:
                    return None
                self._sizes[name] = info.size
            cached = super().file(name)
            # A truncated file may since have been restored.
            if cached is None or cached.stat().st_size != self._sizes[name]:
                with self._s3.open_input_stream(f"{self._root}/{name}") as source:
                    super().write(name, source.read())
        return self.folder / name

    def write(self, name: str, data: bytes) -> None:
        def upload() -> None:
            with self._s3.open_output_stream(f"{self._root}/{name}") as output:
                output.write(data)

        # In a thread, which no signal interrupts: Arrow would commit an abandoned stream as an empty file.
        with self._failing_to("write to"), ThreadPoolExecutor(1) as thread:
            thread.submit(upload).result()
        super().write(name, data)
        self._sizes[name] = len(data)

    def drop_copy(self, name: str) -> None:
        super().remove(name)
        self._sizes.pop(name, None)

    def remove(self, name: str) -> None:
        with self._failing_to("delete from"), contextlib.suppress(FileNotFoundError):
            self._s3.delete_file(f"{self._root}/{name}")
        self.drop_copy(name)

    def remove_folder(self, folder: str) -> None:
        with self._failing_to("delete from"), contextlib.suppress(FileNotFoundError):
            self._s3.delete_dir(f"{self._root}/{folder}")
        super().remove_folder(folder)
        self._sizes = {name: size for name, size in self._sizes.items() if not name.startswith(f"{folder}/")}

    @contextlib.contextmanager
    def _failing_to(self, action: str) -> Iterator[None]:
        """An outage must stop the run. Taken for missing files, it would make every row look new."""
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise NightbenchError(without_credentials(f"cannot {action} {self.shown}: {error}")) from None


def _connect() -> "pyarrow.fs.S3FileSystem":
    """Arrow's own reading of a URI may ask Amazon for the bucket's region, and cannot set the retries."""
    attempts = os.environ.get("AWS_MAX_ATTEMPTS", "")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or None
    return pyarrow.fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region,
        force_virtual_addressing=os.environ.get("AWS_S3_ADDRESSING_STYLE") == "virtual",
        proxy_options=proxies.proxy_for(endpoint or f"s3.{region or 'us-east-1'}.amazonaws.com"),
        retry_strategy=pyarrow.fs.AwsStandardS3RetryStrategy(
            int(attempts) if attempts.isdecimal() else _S3_ATTEMPTS
        ),
    )
