"""The wire vectors, which the Go client passes too. Each file says how to read it."""

import base64
import json
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

import pytest

from cluster import REPOSITORY
from covey import Client, CoveyError
from covey.calls import MasterCalls
from covey.endpoints import fingerprint_in
from covey.interruption import Interruption
from scripted import scripted_node

VECTORS = {
    f"{path.stem}/{case['name']}": case
    for path in sorted(REPOSITORY.glob("testdata/wire/*.json"))
    for case in json.loads(path.read_text("utf-8"))["cases"]
}
assert VECTORS


@pytest.mark.parametrize("name", VECTORS)
def test_vector(name: str) -> None:
    vector = VECTORS[name]
    exchanges, token = vector.get("exchanges", []), vector.get("token")
    output: list[Any] = []
    answer: Any
    with (
        scripted_node([exchange["response"] for exchange in exchanges]) as node,
        Client(data_dir=node.data_dir, token=token) as client,
    ):
        if "error" in vector:
            with pytest.raises(CoveyError) as caught:
                call(client, vector["call"], vector["arguments"], output)
            assert caught.value.code == vector["error"]["code"]
            assert vector["error"]["message"] in str(caught.value)
            answer = output
        else:
            answer = call(client, vector["call"], vector["arguments"], output)

    if "result" in vector and vector["call"] == "parse_token":
        assert answer == {"authority": vector["result"]["authority"]}
    elif "result" in vector:
        assert as_json(answer, like=vector["result"]) == vector["result"]
    assert node.requests == [exchange["request"] for exchange in exchanges]
    assert all(headers["Authorization"] == (token and f"Bearer {token}") for headers in node.headers)
    if exchanges and exchanges[0]["request"]["method"] == "POST":
        (key,) = {headers["Idempotency-Key"] for headers in node.headers}
        assert key


def call(client: Client, name: str, given: dict[str, Any], output: list[Any]) -> Any:
    master = MasterCalls(client.transport, given.get("job", 0), patience=10)
    match name:
        case "submit":
            return client.submit(**with_raw_script(given["submission"]), inherit=False)
        case "job":
            return client.job(given["job"])
        case "wait":
            return client.wait(given["job"])
        case "cancel":
            return client.cancel(*map(target, given["targets"]))
        case "logs":
            output.extend(client.logs(target(given), follow=given.get("follow", False)))
            return output
        case "allocate":
            return master.allocate(given["allocation"], Interruption())
        case "launch":
            return master.launch(given["container"], with_raw_script(given["launch"]))
        case "finish":
            return master.finish(**given["finish"])
        case "heartbeat":
            return {"lease": master.heartbeat(Interruption())}
        case "parse_token":
            return {"authority": fingerprint_in(given["text"]).hex()}
    raise NotImplementedError(name)


def target(given: dict[str, Any]) -> int | str:
    return f"{given['job']}.{given['tasks']}" if "tasks" in given else int(given["job"])


def with_raw_script(body: dict[str, Any]) -> dict[str, Any]:
    return body | {"script": base64.b64decode(body["script"])} if "script" in body else body


def as_json(value: Any, like: Any) -> Any:
    """Returns a decoded answer in JSON's types, with just the fields that `like` has."""
    if is_dataclass(value):
        value = {each.metadata.get("json", each.name): getattr(value, each.name) for each in fields(value)}
    match value:
        case dict():
            return {name: as_json(value[name], like[name]) for name in like}
        case list():
            return [as_json(item, model) for item, model in zip(value, like, strict=True)]
        case bytes():
            return base64.b64encode(value).decode()
        case datetime():
            fraction = f".{value:%f}".rstrip("0").rstrip(".")
            return f"{value:%Y-%m-%dT%H:%M:%S}{fraction}{value.isoformat()[-6:].replace('+00:00', 'Z')}"
    return value
