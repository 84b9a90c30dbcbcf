# Each rung costs more than the one before, and gets only the cases that are still in doubt.
type: cascade
name: ladder
stages:
  checks:
    type: jury
    strategy: all_must_pass
    judges:
      short: {type: length, min: 1, max: 120, unit: words}
      no-placeholder: {type: regex, pattern: '\{\{.*?\}\}', negate: true}
  # Give this judge a cheap model. A unanimous panel decides.
  panel:
    type: repeat
    stop_on: sure
    times: 3
    judge: {type: llm, criteria: groundedness}
  # It decides at HIGH confidence, which in practice takes two models: add
  # models: ["provider:name", "provider:other"]. With one, it advises the person.
  deliberation:
    type: deliberation
    stop_on: sure
    criteria: groundedness
  person:
    type: human
    question: The models are unsure. Does the context support this answer?
