# Is a code change good enough to merge? One score from the build, the tests and a model's review.
type: jury
name: code-quality
# A change that builds and passes its tests has 0.6, and needs a review of 3 or more on top.
# No review makes up for a failed build or test.
strategy: {type: weighted_average, threshold: 0.75}
judges:
  build: {type: build, weight: 30}
  tests: {type: tests, weight: 30}
  review:
    type: llm
    weight: 40
    scale: [1, 5]
    criteria: The code in the output does what the input asks, is safe, and is easy to read.
