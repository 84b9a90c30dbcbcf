# The classifier settles the clear cases for nothing, and a model gets the rest.
# No judge names a model, so --model or JURYGRAPH_MODEL chooses it.
type: cascade
name: grounded-with-model
stages:
  short: {type: length, min: 1, max: 60, unit: words}
  no-placeholder: {type: regex, pattern: '\{\{.*?\}\}', negate: true}
  supported: {type: entailment, threshold: 0.99, fail_below: 0.01, stop_on: sure}
  model: {type: llm, criteria: groundedness}
