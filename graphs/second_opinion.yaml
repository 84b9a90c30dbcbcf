# One model grades the answer from 1 to 5. Unless that is a clear 1 or 5, a second model grades it
# too, and the mean decides. Pick two different models of like skill: a weaker one does harm.
# They are --model (or JURYGRAPH_MODEL) and JURYGRAPH_SECOND_MODEL, unless you name them here:
# models: ["provider:name", "provider:other"]
type: second_opinion
name: second-opinion
criteria: groundedness
