# Is a support bot's answer fit to send? Try it on the sample beside this file:
#
#   jurygraph judge graphs/answer_quality.yaml graphs/answer_quality.jsonl
#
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
