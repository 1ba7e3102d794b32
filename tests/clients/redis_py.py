"""Draws with redis-py, and prints what it got as JSON. Arguments: the socket and the port."""

import json
import sys
from typing import Any

from redis import Redis, ResponseError


def pipelined(client: Redis, count: int, *, transaction: bool) -> list[int]:
    """Draw in one pipeline, which redis-py writes whole before it reads."""
    pipeline = client.pipeline(transaction=transaction)
    for _ in range(count):
        pipeline.incr("snowflake")
    return pipeline.execute()


def exhaust(client: Redis) -> str:
    """Draw from a sequence until it runs out, and return what was raised."""
    try:
        while True:
            client.incr("scarce")
    except ResponseError as error:
        return str(error)


def main(socket: str, port: str) -> None:
    """Draw at both addresses, with the default protocol and with each by name."""
    ids: list[Any] = []
    values: list[Any] = []
    errors: list[str] = []
    addresses: list[dict[str, Any]] = [{"unix_socket_path": socket}, {"port": int(port)}]
    protocols: list[dict[str, Any]] = [{}, {"protocol": 2}, {"protocol": 3}]
    for address in addresses:
        for protocol in protocols:
            client: Any = Redis(**address, **protocol)
            ids.append(client.incr("snowflake"))
            ids.append(int(client.execute_command("NEXTID")))
            ids.extend(map(int, client.execute_command("NEXTID", 3)))
            ids.extend(pipelined(client, 100, transaction=True))
            errors.append(exhaust(client))
            values.append(client.incr("order:id"))
    ids.extend(pipelined(Redis(unix_socket_path=socket), 100_000, transaction=False))
    json.dump({"ids": ids, "values": values, "errors": errors}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
