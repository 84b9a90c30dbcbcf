# Does an answer keep to its sources? Plain checks and a local classifier say, with no key.
type: cascade
name: grounded
stages:
  short: {type: length, min: 1, max: 60, unit: words}
  no-placeholder: {type: regex, pattern: '\{\{.*?\}\}', negate: true}
  supported: {type: entailment}
