"""A compiled graph or a LangChain runnable in a seat."""
