"""Labs that stay up.

    up, exec, status, down -> a Unix socket -> the keeper -> the worker, here or in the VM

The keeper outlives `up`, and joins any number of commands to the worker's one line.
"""
