"""The program inside the image.

It needs only the standard library, NumPy and one framework, and runs on Python 3.6 and later.
It is shipped apart from the driver, so its imports are relative and never leave this package.
"""
