name: debt
history:
  path: bills.csv
  id: customer
  time: month
events:
  path: events.csv
  id: customer
  time: date
  event: event
target:
  event: DEBT
  within: 30d
  cleared_by: SETTLED
observe:
  dates:
  - '2025-04-30'
  - '2025-05-31'
  - '2025-06-30'
look_back: 3m
rules:
  max_rules: '2'
folds: '2'
models:
- regression
- tree
champion: regression
seed: 0
