"""The jury files as compiled graphs, since langgraph.json can name only Python objects."""

from pathlib import Path

from jurygraph import load

HERE = Path(__file__).parent

answer_quality = load(HERE / "answer_quality.yaml").compile()
code_quality = load(HERE / "code_quality.yaml").compile()
gated_review = load(HERE / "gated_review.yaml").compile()
grounded = load(HERE / "grounded.yaml").compile()
grounded_with_model = load(HERE / "grounded_with_model.yaml").compile()
ladder = load(HERE / "ladder.yaml").compile()
meta_jury = load(HERE / "meta_jury.yaml").compile()
second_opinion = load(HERE / "second_opinion.yaml").compile()
self_consistency = load(HERE / "self_consistency.yaml").compile()
