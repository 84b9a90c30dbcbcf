"""An OpenAI-compatible server on loopback that answers after a fixed delay.

The model's name is the delay: `wait-200` takes 200 ms. A judge is right 85% of the time, by a
hash of its prompt, about a case whose text says GOOD or not. `GET /` gives the calls so far.
"""

import asyncio
import hashlib
import json
import re
from contextlib import suppress

calls = 0


def answer(body):
    prompt = json.dumps(body["messages"])
    right = hashlib.sha256(prompt.encode()).digest()[0] < 0.85 * 256
    passed = ("GOOD" in prompt) == right
    why = "The answer matches the context on every point that it makes."
    fields = body.get("response_format", {}).get("json_schema", {}).get("schema", {})
    if "score" in fields.get("properties", {}):
        return json.dumps({"reasoning": why, "score": passed})
    if fields:
        return json.dumps({"reasoning": why, "verdict": "pass" if passed else "fail"})
    return f"{why}\nGRADE: {'C' if passed else 'I'}"


async def complete(body):
    global calls
    calls += 1
    await asyncio.sleep(int(body["model"].rpartition("-")[2]) / 1000)
    message = {"role": "assistant", "content": answer(body)}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220},
    }


async def serve(reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            if size := re.search(rb"content-length: *(\d+)", head, re.IGNORECASE):
                reply = await complete(json.loads(await reader.readexactly(int(size[1]))))
            else:
                reply = calls
            body = json.dumps(reply).encode()
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
            )
    writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
