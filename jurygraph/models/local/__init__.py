"""The embedded model: llama.cpp in this process, with no key and no server to run."""

from jurygraph.models.local.chat import ChatLocal

__all__ = ["ChatLocal"]
