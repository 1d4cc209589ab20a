name: leak
table:
  path: customers.csv
  id: customer
target: defaulted
folds: '2'
models:
- regression
- tree
champion: regression
seed: 0
