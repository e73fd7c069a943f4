# The route without make, and the one for Windows:
#   conda env create -f environment.yml
#   conda activate pinnlib
#   jupyter-book build .
name: pinnlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  # pinnlib
  - pytorch-cpu>=2.10
  - cycler>=0.12.1
  - ipython>=7.34
  - matplotlib-base>=3.8
  - numpy>=1.26
  - openpyxl>=3.1.5
  - pandas>=2.2.2
  - platformdirs>=4
  - scikit-fem>=12
  - scipy>=1.12
  - tqdm>=4.66
  # The book and the course
  - beautifulsoup4>=4.12.3
  - jinja2>=3.1.6
  - joblib>=1.4
  - jupyter-book>=1.0.4,<2
  - jupyter_client>=8.6
  - jupyterlab>=4.6
  - markupsafe>=2.1.5
  - meshio>=5.3.5
  - nbconvert>=7.17.2
  - nbformat>=5.10.4
  - nbgrader>=0.9.5
  - psutil>=5.9.5
  - pyyaml>=6.0.1
  - sphinx>=7.4.7,<8
  # The tests
  - cloudpickle
  - hatchling
  - hypothesis
  - mypy
  - nbval
  - pytest
  - pytest-xdist
  - ruff
  - pip:
      - sphinx-mathjax-offline  # conda-forge has no build of it.
      - turbohtml>=1.16.5
      - playwright
      - --editable .
