# Ask one judge up to five times and take the majority, so that one stray reply can't decide.
# The samples differ only if the model's temperature is above 0.
type: repeat
name: self-consistency
times: 5
early_stop: true # three calls, if those agree
judge: {type: llm, criteria: correctness}
