"""Conversations for tests."""

import json


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def call(name, result="Done.", **args):
    """A call and its result, in OpenAI's form."""
    made = {
        "id": "c",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(args)},
    }
    return [
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


def with_calls(*calls):
    return [user("Please."), *(message for each in calls for message in each), assistant("Done.")]


BOOKING = [
    {"role": "system", "content": "Be brief."},
    user("Two seats to Oslo."),
    *call("book", "Booked: AB12.", seats=2),
    assistant("Your code is AB12."),
]
