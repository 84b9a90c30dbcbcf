# A jury of juries. Build, quality and security count 40/30/30, and build and security can each
# stop a change, whatever its score.
type: jury
name: meta-jury
strategy: {type: weighted_average, threshold: 0.8}
veto: [build, security]
judges:
  build:
    type: jury
    weight: 40
    strategy: all_must_pass
    judges:
      compiles: {type: build}
      tests: {type: tests}
  quality:
    type: jury
    weight: 30
    strategy: all_must_pass
    judges:
      small: {type: length, max: 200, unit: lines}
      review:
        type: llm
        scale: [1, 5]
        criteria: The code does what the input asks, and is easy to read and to change.
  security:
    type: jury
    weight: 30
    strategy: all_must_pass
    judges:
      no-eval: {type: regex, pattern: '\b(eval|exec)\(', negate: true}
      audit:
        type: llm
        scale: [1, 5]
        threshold: 0.75 # 4 or more
        criteria: Untrusted input can't reach a query, a shell or a file path unchecked.
