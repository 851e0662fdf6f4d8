"""The command loop that the Python drivers share. See ../README.md."""

import sys
import traceback
from collections.abc import Iterable, Sequence

Headers = Iterable[tuple[str, str | bytes | None]]


def serve(driver: object) -> None:
    """Answers each command with the driver's method of that name."""
    for line in sys.stdin:
        command, *args = line.split()
        try:
            for item in getattr(driver, command.replace("-", "_"))(*args) or ():
                print(item)
            print("ok", flush=True)
        except Exception as error:
            traceback.print_exc()
            print("error", *repr(error).split(), flush=True)


def records(pairs: Sequence[str]) -> Iterable[tuple[bytes, bytes]]:
    for pair in pairs:
        key, value = pair.encode().split(b"=")
        yield key, value


def record_line(
    partition: int | None, offset: int | None, timestamp: int, key: bytes | None, value: bytes | None, headers: Headers
) -> str:
    fields = (partition, offset, timestamp, key, value, dict(headers).get("echo"))
    return " ".join("-" if f is None else f.decode() if isinstance(f, bytes) else str(f) for f in fields)
