"""One Prefect task for each step of the flows.

Each sets `persist_result=False`, which also turns Prefect's cache off: a rerun must measure again.
Prefect draws an edge wherever a task is given what another returned. A parameter named `after` is there for
that alone, where the data itself travels through the store.
"""
