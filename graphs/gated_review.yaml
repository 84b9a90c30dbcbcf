# Plain checks first. Only a change that passes them is worth a model's and an agent's review.
type: cascade
name: gated-review
stages:
  files:
    type: jury
    strategy: all_must_pass
    judges:
      present: {type: file_exists, path: [orders.py, test_orders.py]}
      finished: {type: file_content, path: orders.py, contains: [TODO, FIXME], negate: true}
  tests: {type: tests}
  review:
    type: jury
    strategy: all_must_pass
    judges:
      # The model sees only the case. The agent can also list, read and search the workspace.
      model: {type: llm, criteria: code_quality}
      agent: {type: agent, criteria: security_audit, max_steps: 6}
