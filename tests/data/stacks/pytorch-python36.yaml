# The oldest Python that the worker supports, with a framework and a NumPy of its time.
framework: pytorch
version: 1.4.0
python: "3.6"
wheels: [torch==1.4.0, numpy==1.16.6]
