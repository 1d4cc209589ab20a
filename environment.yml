# conda env create -f environment.yml, in the checkout; then conda activate semma.
name: semma
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - click>=8.5
  - python-duckdb>=2.0
  - filelock>=4.8
  - ipykernel>=7.4
  - jinja2>=3.1
  - joblib>=1.6
  - jupyter>=1.1
  - jupyterlab
  - lazy-loader>=0.6
  - lightgbm>=4.7
  - matplotlib-base>=3.11
  - mistune>=3.4
  - numba>=0.68
  - numpy>=2.5
  - pandas>=3.1
  - papermill>=2.7
  - pyarrow>=27.0
  - pydantic>=2.14
  - pyyaml>=6.0
  - scikit-learn>=1.10
  - scipy>=1.18
  - seaborn>=0.13
  - sqlglot>=30.42
  - threadpoolctl>=3.8
  - tqdm>=4.70
  - xlsxwriter>=3.3
  - pip
  - pip:
      # pip adds what is left, such as pyreadstat.
      - --editable .
