"""The tools that run in our pods before any package has arrived there. They use only the standard library.

They reach a pod as a zip file, so they import each other by relative names. Each has a function `main`, which takes
the command's arguments.
"""
