# Is a support bot's answer fit to send? From this folder:
#
#   jurygraph plan jury.yaml                 shows the jury, and calls no model
#   jurygraph judge jury.yaml cases.jsonl    judges the sample, whose labels are model-labelled
#
# Then give it your own cases, as CSV, xlsx or JSONL, and your own `criteria`, in plain words.
# No judge names a model, so --model or JURYGRAPH_MODEL chooses it.
type: cascade
name: answer-quality
stages:
  # An answer that fails here costs no model call.
  - type: jury
    name: checks
    strategy: all_must_pass
    judges:
      - {type: length, name: short, min: 1, max: 60, unit: words}
      - {type: regex, name: no-placeholder, pattern: '\{\{.*?\}\}', negate: true}
  - type: jury
    name: panel
    strategy: all_must_pass
    judges:
      - {type: llm, name: grounded, criteria: groundedness}
      # With two models of like skill, put this in place of the line above. The second is asked
      # when the first is unsure. A weaker second model makes verdicts worse.
      # - {type: second_opinion, name: grounded, criteria: groundedness, models: ["provider:name", "provider:other"]}
      # Or with no key, a local classifier, which needs the extra `local`:
      # - {type: entailment, name: grounded}
      - {type: llm, name: relevant, criteria: relevance}
