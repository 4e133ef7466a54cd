"""The operator's own life: installing, leading, supervising and stopping.

It starts on a cluster that has nothing of Maar's but the chart's RBAC, and in some tests the CRDs.
"""
