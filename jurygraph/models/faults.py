"""What a provider's error amounts to: try again, give up on this call, or stop the run."""

import re

from langchain_core.messages import AIMessage

from jurygraph.core.errors import Failure, SetupError
from jurygraph.core.redact import redact
from jurygraph.models.fault_table import STOPS, TRANSIENT, row_for
from jurygraph.models.pictures import cannot_see
from jurygraph.models.symptoms import causes, symptoms_of

# AWS quotes the headers of a request whose signature is wrong.
_SESSION_TOKEN = re.compile(r"(?<=x-amz-security-token:)\S+", re.IGNORECASE)


class TransientFailure(Failure):
    """A fault that may be gone on the next try. `wait` is what the server asked for, if it did."""

    wait: float | None = None


def interpret(error: Exception, model: str, secrets: list[str], variable: str | None) -> Exception:
    """The `SetupError`, `TransientFailure` or `Failure` that an exception from a model amounts to.

    `variable` is where the model's key is read from, if that is known.
    """
    seen = symptoms_of(error)
    text = redact(" ".join(seen.text.split()), *secrets, *_SESSION_TOKEN.findall(seen.text))
    text = text[:500] or type(error).__name__
    row = row_for(seen)
    if row is None:
        return Failure("model", f"{model} failed with {type(error).__name__}: {text}")
    if row.means in STOPS:
        cause, fix = STOPS[row.means]
        fix = row.fix or fix.format(variable=variable or "the provider's variable")
        return SetupError(f"The model {model} {cause}. {fix} The provider said: {text}")
    if row.means in TRANSIENT:
        hint = " Check its base URL, and that its server is running."
        message = f"{model} failed: {text}{hint if row.means == 'connection' else ''}"
        fault = TransientFailure(row.means, message)
        fault.wait = seen.wait
        return fault
    if row.means == "too_long":
        fix = row.fix or "Shorten it, or use a larger context (Ollama: num_ctx) or another model."
        text = f"The text is too long for {model}, and nothing was cut. {fix} {text}"
    elif row.means == "no_vision":
        return cannot_see(model, f"takes no pictures ({text})")
    elif row.means == "truncated":
        text += " Raise the model's max_tokens."
    else:
        text = f"{model} refused the request: {text}"
    return Failure(row.means, text)


def check_reply(reply: AIMessage, model: str, secrets: list[str]) -> None:
    """Raise what a reply amounts to if it came with HTTP 200 but reports an error."""
    about = reply.response_metadata
    if error := about.get("error"):
        raise interpret(ValueError(error), model, secrets, None)
    # LangChain drops the error that OpenRouter puts beside this finish reason.
    if about.get("finish_reason") == "error" or about.get("status") == "failed":
        raise TransientFailure("unfinished", f"{model} failed in the middle of its reply.")


def is_stale_connection(error: Exception) -> bool:
    """A client that outlived an `asyncio.run` trips once over each connection it had pooled."""
    return any(str(cause) == "Event loop is closed" for cause in causes(error))


def reply_in(error: Exception) -> AIMessage | None:
    """OpenAI's client raises on a cut-off structured reply, which was paid for all the same."""
    completion = getattr(error, "completion", None)
    if not (completion and completion.choices):
        return None
    choice, used = completion.choices[0], completion.usage
    return AIMessage(
        choice.message.content or "",
        response_metadata={
            "finish_reason": choice.finish_reason,
            "model_name": completion.model,
            "model_provider": "openai",
            "service_tier": completion.service_tier,
            "token_usage": used and used.model_dump(warnings=False),
        },
        usage_metadata=used
        and {
            "input_tokens": used.prompt_tokens,
            "output_tokens": used.completion_tokens,
            "total_tokens": used.total_tokens,
        },
    )
