# The oldest Python that the worker supports, with a framework of its time.
framework: pytorch
version: 1.9.1
python: "3.6"
conda: [pytorch-cpu=1.9.1, numpy]
