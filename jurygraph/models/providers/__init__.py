"""What we need from a provider's client that LangChain has no common interface for."""

from collections.abc import Iterator, Sequence

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig, RunnableSequence, ensure_config
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs

from jurygraph.core.errors import Failure
from jurygraph.models.pictures import cannot_see, has_url
from jurygraph.models.providers.anthropic import Anthropic
from jurygraph.models.providers.base import Provider
from jurygraph.models.providers.bedrock import Bedrock, BedrockConverse
from jurygraph.models.providers.gemini import Gemini
from jurygraph.models.providers.ollama import Ollama, check_if_relayed
from jurygraph.models.providers.openai import OpenAI
from jurygraph.models.resolving import Chat, configured, innermost, parts


class _Embedded(Provider):
    is_embedded = True

    def can_see(self, model: object) -> bool:
        return False


# By class name, as importing a provider's package to compare classes takes a second.
_BY_CLASS: dict[str, Provider] = {
    "BaseChatOpenAI": OpenAI(),
    "ChatAnthropic": Anthropic(),
    "ChatBedrock": Bedrock(),
    "ChatBedrockConverse": BedrockConverse(),
    "ChatGoogleGenerativeAI": Gemini(),
    "ChatOllama": Ollama(),
}


def provider_of(model: Chat) -> Provider:
    if getattr(type(model), "is_embedded", False) is True:
        return _Embedded()
    if isinstance(model, BaseChatModel):
        for kind in type(model).__mro__:
            if kind.__name__ in _BY_CLASS and kind.__module__.startswith("langchain_"):
                return _BY_CLASS[kind.__name__]
    return Provider()


def check_can_see(model: Chat, name: str, messages: Sequence[BaseMessage]) -> None:
    """Refuse to send pictures that the model, or any in it, would not get to see. It may block."""
    for member in _as_called(model, ensure_config()):
        provider = provider_of(member)
        if not provider.can_see(member):
            raise cannot_see(name, "takes no pictures")
        if not provider.takes_urls and has_url(messages):
            raise Failure(
                "no_vision",
                f"{name} takes no picture by its URL, and jurygraph fetches none. "
                "Download it, and give the case its path or bytes.",
            )


def _as_called(model: Chat, config: RunnableConfig) -> Iterator[Chat]:
    """Every model in it, as the config and any bound name choose them."""
    if isinstance(model, RunnableBindingBase):
        config = merge_configs(model.config, config)
        if "model" in model.kwargs and isinstance(inner := innermost(model), BaseChatModel):
            model = inner.model_copy(update={"model": model.kwargs["model"]})
    if choice := configured(model, config):
        yield from _as_called(*choice)
        return
    yield model
    for part in parts(model):
        yield from _as_called(part, config)


def check_received(model: Chat, messages: Sequence[BaseMessage], reply: AIMessage) -> None:
    """Raise what the client should have raised in place of this reply."""
    if isinstance(model, RunnableSequence):
        model = innermost(model.last)
    provider = provider_of(model)
    provider.check(model, messages, reply)
    if not isinstance(provider, Ollama):
        check_if_relayed(messages, reply)
