image:
  # Build it with `make image`, and push it where the cluster can pull it.
  repository: maar
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# How much to log at start, 0 to 5. The SchedulerConfig overrides it, live.
verbosity: 2

# The operator applies Maar's CRDs when it starts. Turn this off to keep Volcano's.
applyCrds: true

# Lets Kubernetes' view, edit and admin roles cover Jobs, PodGroups and Commands.
aggregateRoles: true

scheduler:
  # The text of a volcano-scheduler.conf. The SchedulerConfig overrides it.
  config: ""
  # Lets waiting gangs evict running ones. The SchedulerConfig overrides it.
  preemption: false
  # The extenders and Prometheus servers that the SchedulerConfig may name, such as
  # https://tas.kube-system:9001/scheduler. Each allows the paths below it.
  allowUrls: []
  # Secrets in this namespace whose files an extender's tlsConfig may name, as
  # /etc/maar-tls/SECRET/KEY.
  tlsSecrets: []
  # A ConfigMap in this namespace whose key NAME.py is the plugin python/NAME. Whoever may
  # write it runs code with the operator's rights.
  pluginsConfigMap: ""

# Makes HyperNodes from node labels. Both are followed live; set one of them at most.
topologyDiscovery:
  # The text of a volcano-controller.conf.
  config: ""
  # A ConfigMap of your own with that key, as NAME or NAMESPACE/NAME. Empty means
  # RELEASE-controller-configmap, if there is one.
  configMap: ""

logSocket:
  # Puts the scheduler's log socket in the node's /tmp/socks. This needs a Pod Security
  # exception, and a folder that user 65532 can write.
  hostMount: false

metrics:
  # Serves Prometheus metrics from the operator's pods, through the Service RELEASE-metrics.
  # Series that name a queue or a job go only to a token with the role RELEASE-metrics-reader.
  enabled: true
  # These two need the Prometheus operator's CRDs.
  serviceMonitor:
    # It comes with such a token.
    enabled: false
    interval: 30s
  alerts:
    enabled: false
    longWaitSeconds: 21600
    # In one queue, in 15 minutes.
    manyEvictedPods: 100
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
  # For those three, such as {release: prometheus}.
  labels: {}

# The operator's pod runs the scheduler too. One replica leads, and the others stand by.
operator:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  # More flags for `maar operator`, such as --scheduler-name=batch.
  extraArgs: []

# Answers `maar explain`, `queue list` and `top` for users who have rights in one namespace.
explainer:
  enabled: true
  # 1, or 0 to stop it for a while. Scheduling does not depend on it.
  replicas: 1
  # While it answers, it holds a copy of the cluster. The limits keep it from its neighbours.
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {cpu: "1", memory: 4Gi}

# Every replica serves.
webhook:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # The API server must reach this port. Unset means 8443, or 10250 on GKE, whose firewall allows it.
  port: null
  # For an API server that cannot reach pods, as on EKS with an overlay network. Each replica then
  # needs a node of its own, and the namespace a Pod Security exception.
  hostNetwork: false
  # With hostNetwork, the port of the probes, on the node's loopback. Unset means 18081.
  hostHealthPort: null
  # Where the API server reaches the webhook, such as https://host:8443. Empty means its Service.
  url: ""
  # A secret, from which the paths that only the API server may call are made. Empty means a
  # random one, which `helm upgrade` keeps and `helm template` makes anew each time.
  pathSeed: ""
  # By default the webhook makes and renews its own certificate.
  tls:
    # A Secret in this namespace with tls.crt, tls.key and, optionally, ca.crt.
    existingSecret: ""
    certManager:
      enabled: false
      # Such as {kind: ClusterIssuer, name: internal}. Empty means a self-signed Issuer.
      issuerRef: {}

# Keeps a record of every attempt, for `maar job history` and `maar usage`.
history:
  enabled: false
  # 1, or 0 to stop it for a while.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  # How long an attempt is kept after its end. 0d means for ever.
  retention: 400d
  # For SQLite. The claim RELEASE-history outlives `helm uninstall`.
  persistence:
    size: 10Gi
    # Empty means the default class. It must not be a network file system.
    storageClassName: ""
    # A claim of your own, instead.
    existingClaim: ""
  # Makes the volume writable. Set it to null on OpenShift, which assigns its own.
  fsGroup: 65532
  # A Secret in this namespace with a postgresql:// URL. No claim is made then.
  database:
    existingSecret: ""
    key: url

# For all the Deployments. The chart makes this class, whose pods go first but preempt nothing.
# With system-cluster-critical they preempt jobs on full nodes, and the chart adds the
# ResourceQuota that GKE asks for.
priorityClassName: maar-critical
nodeSelector: {}
affinity: {}
tolerations: []
# Requires a control-plane node, and tolerates its taint. Managed clusters have none.
runOnControlPlane: false
podLabels: {}
podAnnotations: {}
