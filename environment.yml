# conda env create -f environment.yml && conda activate matmul-lab && matmul-lab
name: matmul-lab
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - jupyterlab>=4
  - matplotlib-base>=3.8
  - numba>=0.60
  - numpy>=2,<2.5
  - pip
  - pip:
      # The course, CuPy, numba-cuda and nbval. CUDA 12 suits any driver from 525 on, or no GPU.
      - -e .[cu12,model,test]
