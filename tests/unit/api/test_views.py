"""What a view leaves out."""

import msgspec

from maar.api.views import PodSpec


def test_a_pod_keeps_every_volume_but_the_projected_ones():
    token = {"name": "token", "projected": {"sources": []}}
    claim = {"name": "projected", "persistentVolumeClaim": {"claimName": "data"}}
    assert msgspec.convert({"volumes": [token, claim]}, PodSpec).volumes == (claim,)
