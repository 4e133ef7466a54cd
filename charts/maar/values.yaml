image:
  # Build it from the Dockerfile, and push it where the cluster can pull it.
  repository: maar
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# How much to log at start, 0 to 5. The SchedulerConfig overrides it, live.
verbosity: 2

# The operator applies Maar's CRDs when it starts. Turn this off to keep Volcano's.
applyCrds: true

scheduler:
  # The text of a volcano-scheduler.conf. The SchedulerConfig overrides it.
  config: ""
  # Lets waiting gangs evict running ones. The SchedulerConfig overrides it.
  preemption: false

logSocket:
  # Puts the scheduler's log socket in the node's /tmp/socks. This needs a Pod Security
  # exception, and a folder that user 65532 can write.
  hostMount: false

# The operator's pod runs the scheduler too. One replica leads, and the others stand by.
operator:
  replicas: 1
  resources:
    requests: {cpu: 500m, memory: 512Mi}

# Every replica serves.
webhook:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  port: 8443
  # Where the API server reaches the webhook, such as https://host:8443. Empty means its Service.
  url: ""

# For both Deployments. Without a high priority, the jobs could crowd out their scheduler.
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
