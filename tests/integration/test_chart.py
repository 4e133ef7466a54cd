"""The chart, as Helm renders it and as the API server judges it."""

import json
import re

import pytest

from maar.api import kinds
from maar.kube.errors import ForbiddenError
from maar.local.cluster import CHART, COMPONENTS
from maar.local.errors import LocalClusterError
from maar.webhooks.trust import SUPPLIED_SECRET
from tests.support.actions import create_namespace
from tests.support.chart import CONF, pod_of, render
from tests.support.paths import ROOT
from tests.support.waiting import wait_until

CONTROL_PLANE = {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture(scope="module")
def kube(cluster):
    return cluster.kube


@pytest.fixture(scope="module")
def defaults(kube):
    return render(kube)


def try_restricted(kube, spec):
    namespace = create_namespace(kube, {"pod-security.kubernetes.io/enforce": "restricted"})
    body = {
        "metadata": {"name": "trial", "namespace": namespace},
        "spec": spec | {"serviceAccountName": "default", "priorityClassName": ""},
    }
    return kube.create(kinds.POD, body, dryRun="All")


def test_helm_finds_no_fault(kube):
    assert "0 chart(s) failed" in kube.helm("lint", "--strict", CHART)


@pytest.mark.parametrize("component", ["operator", "webhook"])
def test_the_pods_are_restricted_and_run_as_the_images_user(kube, component):
    spec = pod_of(render(kube, scheduler={"config": CONF}), component)
    admitted = json.dumps(try_restricted(kube, spec)["spec"])
    # OpenShift gives each namespace its own range of these.
    assert not re.search("runAsUser|runAsGroup|fsGroup|seLinuxOptions", admitted)
    # Under runAsNonRoot, a kubelet refuses a user that is a name.
    assert "\nUSER 65532:65532\n" in (ROOT / "Dockerfile").read_text()


def test_the_webhook_has_a_folder_in_memory_for_loading_its_key(defaults):
    spec = pod_of(defaults, "webhook")
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    mounts = {each["mountPath"]: each["name"] for each in spec["containers"][0]["volumeMounts"]}
    assert volumes[mounts["/tmp"]]["emptyDir"]["medium"] == "Memory"


def test_the_log_sockets_host_mount_needs_a_pod_security_exception(kube):
    spec = pod_of(render(kube, logSocket={"hostMount": True}), "operator")
    assert spec["volumes"][0]["hostPath"]["path"] == "/tmp/socks"
    assert spec["topologySpreadConstraints"][0]["whenUnsatisfiable"] == "DoNotSchedule"
    with pytest.raises(ForbiddenError, match="hostPath"):
        try_restricted(kube, spec)


@pytest.mark.parametrize(("values", "applies"), [({}, True), ({"applyCrds": False}, False)])
def test_the_operator_applies_the_crds_unless_told_not_to(kube, values, applies):
    arguments = pod_of(render(kube, **values), "operator")["containers"][0]["args"]
    assert ("--no-apply-crds" not in arguments) == applies


def test_by_default_every_hook_calls_the_service_that_the_certificate_names(defaults):
    services = {
        (service["name"], service["namespace"], service["port"])
        for body in defaults.values()
        for service in (hook["clientConfig"]["service"] for hook in body.get("webhooks", ()))
    }
    port = defaults["Service", "x-webhook"]["spec"]["ports"][0]["port"]
    assert services == {("x-webhook", "y", port)}
    assert "--host=x-webhook.y.svc" in pod_of(defaults, "webhook")["containers"][0]["args"]


@pytest.mark.parametrize(
    ("tag", "image"), [("", "maar:0.2.0"), ("v2", "maar:v2"), (20261225, "maar:20261225")]
)
def test_the_image_tag_is_as_typed(kube, tag, image):
    assert pod_of(render(kube, image={"tag": tag}), "operator")["containers"][0]["image"] == image


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"applyCRDs": False}, "applyCRDs"),
        ({"verbosity": "high"}, "verbosity"),
        ({"webhook": {"url": "http://host"}}, "webhook/url"),
        ({"webhook": {"port": 8081}}, "webhook.port: the probes use 8081"),
        ({"webhook": {"hostNetwork": True, "hostHealthPort": 8443}}, "the probes use 8443"),
        ({"webhook": {"hostNetwork": True, "port": 10250}}, "webhook.port: the kubelet"),
        ({"webhook": {"hostNetwork": True, "hostHealthPort": 10256}}, "webhook.hostHealthPort: "),
        ({"image": {"repository": "example.com:5000/maar:1.0"}}, "image/repository"),
        ({"operator": {"resources": {"cpu": 1}}}, "operator/resources"),
        ({"nodeSelector": {"gpu": True}}, "nodeSelector/gpu"),
        ({"history": None}, "upgrade with --reset-then-reuse-values"),
        ({"webhook": {"tls": {"existingSecret": "x-webhook"}}}, "another name"),
        ({"webhook": {"tls": {"certManager": {"issuerRef": {"kind": "Issuer"}}}}}, "issuerRef"),
        (
            {"webhook": {"tls": {"existingSecret": "a", "certManager": {"enabled": True}}}},
            "only one of webhook.tls.existingSecret",
        ),
    ],
)
def test_a_bad_value_is_refused_by_name(kube, values, named):
    with pytest.raises(LocalClusterError, match=named):
        render(kube, **values)


def test_flags_reach_the_operator_as_typed(kube, defaults):
    extra = "--scheduler-name=a: #b"
    rendered = render(kube, scheduler={"preemption": True}, operator={"extraArgs": [extra]})
    usual = pod_of(defaults, "operator")["containers"][0]["args"]
    assert pod_of(rendered, "operator")["containers"][0]["args"] == [*usual, "--preemption", extra]


def test_every_object_has_the_standard_labels_and_its_namespace_as_text(kube, defaults):
    wanted = {"name": "maar", "instance": "x", "managed-by": "Helm", "part-of": "maar"}
    for name, body in defaults.items():
        labels = body["metadata"].get("labels", {})
        assert {key: labels.get(f"app.kubernetes.io/{key}") for key in wanted} == wanted, name
    assert "namespace: 1\n" not in kube.helm("template", "x", CHART, "-n", "1")


@pytest.mark.parametrize("component", COMPONENTS)
def test_two_replicas_have_a_budget_and_probes(defaults, component):
    deployment = defaults["Deployment", f"x-{component}"]["spec"]
    budget = defaults["PodDisruptionBudget", f"x-{component}"]["spec"]
    assert (deployment["replicas"], budget["maxUnavailable"]) == (2, 1)
    assert budget["selector"] == deployment["selector"]
    [container] = pod_of(defaults, component)["containers"]
    for probe, path in {"livenessProbe": "/healthz", "readinessProbe": "/readyz"}.items():
        request = container[probe]["httpGet"]
        assert request["path"] == path
        assert f"--healthz-address=:{request['port']}" in container["args"]


def test_lease_renewals_have_the_api_servers_priority_for_leader_election(kube):
    counted = (
        'dispatched_requests_total{flow_schema="maar-leases",priority_level="leader-election"}'
    )
    wait_until(lambda: counted in kube.run(kube.client.send("GET", "/metrics")).decode())


def test_a_lone_replica_blocks_no_drain(kube):
    rendered = render(kube, operator={"replicas": 1}, webhook={"replicas": 1})
    assert "PodDisruptionBudget" not in {kind for kind, _ in rendered}


def test_the_control_plane_is_required_on_top_of_the_users_own_placement(kube, namespace):
    zones = [{"key": "zone", "operator": "In", "values": [zone]} for zone in "ab"]
    terms = [{"matchExpressions": [zone]} for zone in zones]
    toleration = {"key": "dedicated", "operator": "Exists"}
    rendered = render(
        kube,
        runOnControlPlane=True,
        affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}},
        tolerations=[toleration],
        podLabels={"team": "platform", "app.kubernetes.io/name": "other"},
        podAnnotations={"note": "a: #b"},
    )
    for component in COMPONENTS:
        body = rendered["Deployment", f"x-{component}"]
        body["metadata"]["namespace"] = namespace
        stored = kube.create(kinds.DEPLOYMENT, body, dryRun="All", fieldValidation="Strict")
        metadata, spec = (stored["spec"]["template"][part] for part in ("metadata", "spec"))
        assert spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [
            {"matchExpressions": [zone, CONTROL_PLANE]} for zone in zones
        ]
        assert spec["tolerations"] == [toleration, CONTROL_PLANE]
        assert metadata["labels"]["team"] == "platform"
        assert metadata["annotations"] == {"note": "a: #b"}


def test_the_control_plane_can_be_the_only_placement(kube):
    spec = pod_of(render(kube, runOnControlPlane=True, affinity=None, tolerations=None), "webhook")
    terms = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert (terms, spec["tolerations"]) == (
        [{"matchExpressions": [CONTROL_PLANE]}],
        [CONTROL_PLANE],
    )


@pytest.mark.parametrize(
    ("url", "issuer", "names"),
    [
        ("", {}, {"dnsNames": ["x-webhook.y.svc"]}),
        ("https://[::1]:1", {"kind": "ClusterIssuer", "name": "ours"}, {"ipAddresses": ["::1"]}),
    ],
)
def test_cert_manager_is_asked_for_the_secret_that_the_webhook_reads(kube, url, issuer, names):
    tls = {"certManager": {"enabled": True, "issuerRef": issuer}}
    rendered = render(kube, webhook={"url": url, "tls": tls})
    asked = rendered["Certificate", "x-webhook"]["spec"]
    assert asked.items() >= names.items()
    assert asked["issuerRef"] == (issuer or {"name": "x-webhook"})
    assert (("Issuer", "x-webhook") in rendered) == (not issuer)
    annotations = rendered["ValidatingWebhookConfiguration", "x-webhook"]["metadata"]["annotations"]
    assert annotations == {SUPPLIED_SECRET: asked["secretName"]}
    rules = rendered["Role", "x-webhook"]["rules"]
    granted = [
        rule["verbs"] for rule in rules if rule.get("resourceNames") == [asked["secretName"]]
    ]
    assert granted == [["get"]]


def test_the_notes_say_what_the_chosen_values_still_need(kube):
    def notes(**values):
        install = ("install", "x", CHART, "-n", "y", "--dry-run=client", "--values=-")
        return kube.helm(*install, stdin=json.dumps(values)).partition("\nNOTES:\n")[2]

    plain = notes(image={"repository": "example.com:5000/maar"})
    webhook = {"hostNetwork": True, "tls": {"existingSecret": "mine"}}
    needy = notes(applyCrds=False, logSocket={"hostMount": True}, webhook=webhook)
    assert "kubectl --namespace y rollout status" in plain
    for advice in (
        "make image",
        "maar crds",
        "enforce=privileged",
        "Secret mine",
        "8443 and 18081",
    ):
        assert advice in needy
        assert advice not in plain


def test_discovery_reads_the_charts_config_map_or_a_named_one(kube):
    own = render(kube, topologyDiscovery={"config": "a: b"})
    assert own["ConfigMap", "x-controller-configmap"]["data"] == {"volcano-controller.conf": "a: b"}
    named = render(kube, topologyDiscovery={"configMap": "old/tiers"})
    assert "--controller-configmap=old/tiers" in pod_of(named, "operator")["containers"][0]["args"]
    rules = named["ClusterRole", "x-operator"]["rules"]
    assert ["tiers"] in [each.get("resourceNames") for each in rules]


def test_the_history_is_off_by_default_and_then_nobody_may_leave_queries(defaults):
    assert ("Deployment", "x-history") not in defaults
    assert "historyqueries" not in str(defaults["ClusterRole", "x-view"])


@pytest.mark.parametrize(
    ("values", "claim"),
    [
        ({}, "x-history"),
        ({"persistence": {"existingClaim": "mine"}}, "mine"),
        ({"database": {"existingSecret": "db"}}, None),
    ],
)
def test_the_history_has_one_restricted_pod_and_a_claim_for_sqlite_only(kube, values, claim):
    rendered = render(kube, history={"enabled": True} | values)
    spec = try_restricted(kube, pod_of(rendered, "history"))["spec"]
    claims = (each.get("persistentVolumeClaim") for each in spec["volumes"])
    assert next((each["claimName"] for each in claims if each), None) == claim
    assert (("PersistentVolumeClaim", "x-history") in rendered) == (claim == "x-history")
    for name in ("x-history", "x-explainer"):
        assert rendered["Deployment", name]["spec"]["strategy"] == {"type": "Recreate"}
    assert spec["securityContext"]["fsGroup"] == 65532
