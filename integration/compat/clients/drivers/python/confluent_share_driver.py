"""Drives confluent-kafka's share consumer."""

import sys
from collections.abc import Iterable

from confluent_kafka import AcknowledgeType, KafkaException, Message, ShareConsumer

from contract import record_line, serve


class Driver:
    def __init__(self, bootstrap: str) -> None:
        self.settings = {"bootstrap.servers": bootstrap}
        self.polled: dict[int | None, Message] = {}

    def subscribe(self, group: str, topic: str, *pairs: str) -> None:
        self.reader = ShareConsumer(self.settings | {"group.id": group} | dict(pair.split("=") for pair in pairs))
        self.reader.subscribe([topic])

    def poll(self) -> Iterable[str]:
        self.polled.clear()
        for m in self.reader.poll(0.1):
            if m.error():
                raise KafkaException(m.error())
            self.polled[m.offset()] = m
            headers = dict(m.headers() or ()).items()
            line = record_line(m.partition(), m.offset(), m.timestamp()[1], m.key(), m.value(), headers)
            yield f"{line} {m.delivery_count()}"

    def acknowledge(self, *pairs: str) -> None:
        for pair in pairs:
            offset, verdict = pair.split("=")
            self.reader.acknowledge(self.polled[int(offset)], AcknowledgeType[verdict.upper()])

    def commit(self) -> Iterable[int]:
        return [0 if failure is None else failure.args[0].code() for failure in self.reader.commit_sync().values()]

    def leave(self) -> None:
        self.reader.close()


serve(Driver(sys.argv[1]))
