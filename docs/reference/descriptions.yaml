# Descriptions for `make reference`, where the code has none or the manual says more.
# Links are relative to this folder.

settings:
  verbosity: The [log level](../debugging.md#raise-the-log-level) of every component (2).
  kubeApiQps: The scheduler's API requests per second (10000). Its Lease and this resource's status are exempt.
  autoscaler: How to learn of [node groups](autoscaling.md), and to ask for nodes.
  extenders: "[HTTP extenders](plugins.md#extenders), as in a KubeSchedulerConfiguration."
  metrics: "[Where load is measured](load.md#where-load-is-measured) (metrics-server)."
  preemption: >-
    Turns on [preemption and reclaim](scheduling.md#preemption-and-reclaim) (`false`). It adds `gangreclaim`
    to the `actions` in effect, whatever their source, unless they have `reclaim`, and `gangpreempt` unless
    they have `preempt`. `false` removes no action.

actions:
  enqueue: Admits gangs. On by default.
  allocate: Places gangs, and reserves room. On by default.
  backfill: Lends reserved room to gangs that will [end in time](scheduling.md#backfill). On by default.
  preempt: Evicts [within a queue](scheduling.md#which-victims). Its arguments have no effect.
  reclaim: Evicts from queues that are over their share.
  gangpreempt: Like `preempt`, but takes [whole gangs](scheduling.md#which-victims) too.
  gangreclaim: Like `reclaim`, but takes whole gangs too.
  shuffle: "[Moves running pods](load.md#rescheduling)."

plugins:
  priority: Orders gangs by the PodGroup's PriorityClass, and pods by their own or by `volcano.sh/task-priority`.
  gang: Enforces minimums, and puts gangs below theirs first. Without it, pods start one by one.
  conformance: "[Protects](scheduling.md#protections) system pods from eviction."
  overcommit: Admits gangs that do not fit yet, up to `overcommit-factor` times the cluster.
  drf: Puts the gang with the smallest dominant share first. With `enableHierarchy`, it also [divides the cluster along a tree](hierarchical-drf.md).
  predicates: "[Filters nodes](placement.md#hard-rules)."
  proportion: Enforces [quotas](queues.md#quotas), with shares by `weight`.
  nodeorder: "[Scores nodes](placement.md#nodeorder)."
  binpack: "[Prefers fuller nodes](placement.md#binpack)."
  capacity: Enforces [quotas](queues.md#quotas), with shares by `deserved`. `ancestorReclaimLevel` of a victim's ancestors must be over their shares too.
  cdp: "[Protects](scheduling.md#protections) a pod for its `volcano.sh/cooldown-time`."
  deviceshare: "[Chooses shared cards](placement.md#deviceshare) as Volcano does. It adds only a preference."
  extender: Asks [an HTTP service](volcano-extender.md) about admission and nodes.
  fairshare: Puts first the queue, and the namespace, that has [used less lately](../fair-share.md).
  gpupack: "[Strands the fewest GPUs](placement.md#gpupack)."
  group-topology-affinity: "[Keeps gangs apart](placement.md#keeping-gangs-apart)."
  hwameistor: Places pods by [HwameiStor's volumes](placement.md#hwameistor).
  network-topology-aware: "[Fills racks that are in use first](placement.md#network-topology-aware)."
  nodegroup: Applies [a queue's affinity](autoscaling.md#a-queues-affinity).
  numa-aware: "[Prefers fewer NUMA nodes](placement.md#numa-aware)."
  pdb: "Nothing: disruption budgets [hold](scheduling.md#protections) without it."
  rescheduling: Chooses the pods that `shuffle` [moves](load.md#rescheduling).
  resource-strategy-fit: "[Packs or spreads each resource](placement.md#resource-strategy-fit)."
  resourcequota: "Nothing: [ResourceQuotas](jobs.md#namespace-quotas) always count."
  sla: Puts the earliest deadline first, and admits an overdue gang.
  task-topology: "[Puts tasks on one node](placement.md#task-topology), or apart."
  tdm: Lends the nodes of [revocable zones](revocable-zones.md) for a part of each day.
  usage: Places pods [by measured load](load.md).

allocate:
  predicateErrorCacheEnable: Accepted for Volcano's sake. It has no effect.
  badNodes.enable: Whether gangs avoid [bad nodes](../bad-nodes.md). With `false`, the failure histories are deleted.
  badNodes.timeout: How long a failure counts against a node. At most 720h.
  claim.timeout: How long an admitted gang keeps its quota while no pod comes. A running gang has 15 times as long.
  repair.timeout: How long a [broken gang](scheduling.md#repair) keeps its nodes.
  reservation.enable: Whether blocked gangs [reserve room](scheduling.md#reservation).
  reservation.wait: How long a gang is overtaken by its equals before it keeps them out.
  reservation.timeout: How long a reservation lasts without gaining room.
  reservation.gangs: The most reservations in the cluster. A queue has one at most.
  runTimes.learn: Whether [run times are learned](../run-times.md), and used.
  volumes.timeout: How long a placed gang waits for its volume claims to be bound.

# They look like keys, but pods ask for them as resources.
resourceNames:
  - volcano.sh/vgpu-number
  - volcano.sh/vgpu-memory
  - volcano.sh/vgpu-memory-percentage
  - volcano.sh/vgpu-cores
  - volcano.sh/gpu-number
  - volcano.sh/gpu-memory

annotations:
  volcano.sh/job-name: The Job's name. Select a Job's pods by this label.
  volcano.sh/job-namespace: The Job's namespace.
  volcano.sh/job-version: The Job's `status.version` when the pod was made.
  volcano.sh/job-retry-count: The Job's `status.retryCount` when the pod was made.
  volcano.sh/job-forwarding: Marks the pods of a queue that has `extendClusters`.
  volcano.sh/queue-name: The Job's queue.
  volcano.sh/task-index: The pod's index in its task.
  volcano.sh/partition-id: The pod's [partition](jobs.md#partitions).
  volcano.sh/template-uid: The Job's and the task's names, as `JOB-TASK`.
  volcano.sh/controller-out-of-sync: Volcano's mark on a pod that it is removing. Maar treats it as `maar.dev/released`.
  scheduling.k8s.io/group-name: The pod's [PodGroup](podgroups.md).
  volcano.sh/task-spec: The pod's task.
  volcano.sh/task-priority: Orders the pods of a gang.
  scheduling.volcano.sh/queue-name: The [queue](queues.md#choosing-a-queue) of a pod without a PodGroup. On a namespace, the default for its PodGroups and plain pods.
  volcano.sh/preemptable: '`"false"` [protects](scheduling.md#protections) a pod or PodGroup from eviction.'
  volcano.sh/cooldown-time: With the plugin `cdp`, how long the pod is protected after it was scheduled.
  volcano.sh/numa-topology-policy: The [NUMA policy](../gpus.md#align-cpus-on-numa-nodes) that the pod needs.
  volcano.sh/revocable-zone: With `*`, the pod may use [revocable zones](revocable-zones.md). As a node's label, it names the zone.
  volcano.sh/jdb-min-available: How many pods stay when a [revocable zone](revocable-zones.md) evicts. Other evictions ignore it.
  volcano.sh/jdb-max-unavailable: How many pods a revocable zone may take at once. Other evictions ignore it.
  maar.dev/evicted: When and why the scheduler [preempts or moves](jobs.md#preemption) the pod, as JSON. It is set just before, and on a Job's PodGroup too.
  maar.dev/pod-sets: The pods that `minResources` [adds up](jobs.md#minimums), as JSON.
  maar.dev/missing-source: Why an adapted group waits, when its object is missing.
  maar.dev/unsupported: Why an adapted group waits, when its object asks for what Maar cannot do.
  maar.dev/program: Hashes of a Job's images, commands and size, by which [run times](../run-times.md) are learned.
  maar.dev/predicted-start-basis: "`Estimates` if declared or learned run times decide the predicted start, or else `Guess`."
  maar.dev/domains: The domains that the gang spans at each tier, as JSON.
  volcano.sh/sla-waiting-time: Overrides the argument `sla-waiting-time` of the plugin `sla`.
  maar.dev/required-topology: A node label, such as a rack's. The gang's pods [all get the same value](placement.md#one-rack-or-zone-for-a-gang) of it.
  maar.dev/preferred-topology: The same, as a preference.
  volcano.sh/task-topology-affinity: Lists of tasks that [prefer to share a node](placement.md#task-topology), like `ps,worker;a,b`.
  volcano.sh/task-topology-anti-affinity: Lists of tasks that prefer not to.
  volcano.sh/task-topology-task-order: Which tasks go first at equal priority, like `ps,worker`.
  scheduling.volcano.sh/group-min-member: The `minMember` of the workload's [automatic PodGroup](podgroups.md#automatic-groups).
  volcano.sh/cronjob-scheduled-timestamp: The time for which the CronJob made it.
  volcano.sh/createdByJobFlow: Its JobFlow, as `NAMESPACE.NAME`.
  volcano.sh/createdByJobTemplate: Its JobTemplate, as `NAMESPACE.NAME`.
  volcano.sh/network-topology-source: A label on those that were [discovered](topology.md#discovery-from-labels).
  volcano.sh/nodegroup-resource-limits: "[Caps for each node group](queues.md#caps-by-node-group), as JSON."
  volcano.sh/closed-by-parent: The queue is [closed](queues.md#closing-and-deleting) only because its parent is.
  volcano.sh/hierarchy: Its path for [hierarchical DRF](hierarchical-drf.md).
  volcano.sh/hierarchy-weights: The weight of each step of that path.
  maar.dev/allowed-namespaces: The namespaces that may use the queue and those below it, separated by commas. Absent, all may. An empty list allows none.
  maar.dev/allowed-priority-classes: The PriorityClasses that its gangs and pods may name. They may always name none. Absent, all are allowed, but the `system-` classes and `maar-critical` only in `kube-system`.
  maar.dev/allow-unpreemptable-borrowing: If `"false"`, other queues [reclaim](scheduling.md#protections) what it uses beyond its share, whatever its tenants say. The default is `"true"`.
  maar.dev/default-time-limit: The [time limit](../time-limits.md) of gangs that state none, here and in the queues below.
  maar.dev/max-time-limit: The longest time limit that they may have.
  maar.dev/budget-period: The [budget](../fair-share.md#giving-a-queue-a-budget)'s period, `day`, `week`, `month` (the default) or a duration.
  maar.dev/usage: What it has used over time, as JSON. The scheduler writes it.
  maar.dev/simulated-stop-time: How long after SIGTERM a pod's containers exit. Only in the local cluster.
  maar.dev/simulated-stop-code: What they then exit with. Only in the local cluster.
  maar.dev/simulated-pull-time: How long a bound pod takes to start. Only in the local cluster.
  volcano.sh/nodegroup-name: A label that names a node's [group](autoscaling.md).
  volcano.sh/node-vgpu-register: Its [shared cards](devices.md#shared-cards), as the vGPU device plugin lists them.
  volcano.sh/gpu-unhealthy-ids: Its cards that are not healthy.
  nvidia.com/use-gputype: Parts of the model names of the shared cards to use, separated by commas.
  nvidia.com/nouse-gputype: Those to avoid.
  volcano.sh/vgpu-use-gpuuuid: The UUIDs of the cards to use.
  volcano.sh/vgpu-nouse-gpuuuid: Those to avoid.
  volcano.sh/vgpu-mode: Only `hami-core` is supported.
  volcano.sh/vgpu-podgroup-policy: With `spread`, a card gets one member of the group.
  volcano.sh/vgpu-node: The pod's node, for the vGPU device plugin.
  volcano.sh/vgpu-time: When it got its cards. The plugin serves pods in this order.
  volcano.sh/bind-time: When it was bound.
  volcano.sh/bind-phase: It is `allocating` until the plugin has given the pod its cards.
  volcano.sh/vgpu-ids-new: The cards that it got.
  volcano.sh/devices-to-allocate: Those that the plugin has yet to hand over.
  volcano.sh/gpu-index: Its cards, under gpu-share.
  volcano.sh/predicate-time: When it got them, under gpu-share.
  volcano.sh/gpu-assigned: Whether the plugin has served the pod.
  maar.dev/crd-revision: On a CRD, the number that keeps an [older operator](../operating.md#roll-back) from replacing it.
  maar.dev/automatic: A label on the [PodGroups that Maar made](podgroups.md#automatic-groups) for a workload, or took over from Volcano.
  volcano.sh/network-topology-mode: On a pod, the `networkTopology.mode` of its automatic PodGroup.
  volcano.sh/network-topology-highest-tier: On a pod, the highest tier that its automatic PodGroup may span.
  volcano.sh/resource-strategy-scoring-type: On a pod, its own strategy for [`resource-strategy-fit`](placement.md#resource-strategy-fit).
  volcano.sh/resource-strategy-weight: On a pod, each resource's weight in that strategy, as JSON.
  maar.dev/topology-domain: On a ProvisioningRequest, the domain in which it asks for nodes.
  maar.dev/pod-group-uid: Stands for the gang in a ProvisioningRequest's pod templates.
  maar.dev/subgroup: Stands for a subgroup there.
  maar.dev/scheduler-name: A label on the ProvisioningRequests and PodTemplates that this scheduler made.
  maar.dev/certificate-secret: On the validating webhook configuration, the Secret to take the certificate from.

values:
  image.pullPolicy: "`Always`, `IfNotPresent` or `Never`."
  image.pullSecrets: The names of Secrets for pulling the image.
  applyCrds: The operator applies Maar's CRDs when it starts. Turn this off to keep Volcano's, or to [manage them yourself](../operating.md#manage-the-crds-yourself).
  metrics.serviceMonitor: This and `alerts` need the Prometheus operator's CRDs.
  metrics.serviceMonitor.enabled: Adds a ServiceMonitor, with a token that may read all series.
  metrics.serviceMonitor.interval: How often Prometheus scrapes.
  metrics.alerts.enabled: Adds the [alerts](metrics.md#alerts).
  metrics.alerts.longWaitSeconds: The wait that raises `MaarLongWait`.
  metrics.alerts.manyEvictedPods: The evicted pods, in one queue in 15 minutes, that raise `MaarFrequentEvictions`.
  metrics.dashboard.enabled: Adds that ConfigMap.
  metrics.labels: "Labels for the ServiceMonitor, the alerts and the dashboard, such as `{release: prometheus}`."
  operator.replicas: The number of its pods.
  operator.resources.requests: For each pod. See [Sizing](../performance.md#sizing).
  explainer.enabled: Installs [the explainer](../explain.md#the-explainer).
  explainer.resources.requests: For its pod.
  explainer.resources.limits: For its pod.
  webhook.replicas: The number of its pods.
  webhook.resources.requests: For each pod.
  webhook.tls.certManager.enabled: Gets the certificate from cert-manager.
  history.enabled: Installs [the history](../history.md).
  history.resources.requests: For its pod.
  history.persistence.size: The claim's size.
  history.database.existingSecret: That Secret's name.
  history.database.key: The key that holds the URL.
  nodeSelector: For all of Maar's pods.
  affinity: For all of Maar's pods.
  tolerations: For all of Maar's pods.
  podLabels: For all of Maar's pods.
  podAnnotations: For all of Maar's pods.

metrics:
  maar_waiting_gangs: Gangs below their minimum, by the [reason](reasons.md) on their pods. A gang whose quota only the unplaced gangs ahead use up counts as `Unschedulable`.
  maar_waiting_pods: Pods without a node, also those above a minimum.
  maar_gang_wait_seconds: From a PodGroup's creation until its minimum is placed. After it lost pods, from the creation of the new ones.
  maar_evicted_pods_total: Pods that the queue lost to `preempt`, `reclaim`, `shuffle` (a move, or a revocable zone that closed), the `release` of an incomplete gang, a `time_limit` or a `node_reservation`. Refused evictions do not count.
  maar_queue_resource_seconds_total: Requests held on nodes, times for how long. Pods that run between two scrapes count; time without a leader does not.
  maar_queue_recent_resource_hours: Its [recent use](../fair-share.md#the-order), with that of the queues below. It survives a restart.
  maar_queue_info: 1 for each queue. Join on it to sum one level of the tree.
  maar_namespace_queue_info: 1 for each of the oldest 1,000 [NamespaceQueues](namespace-queues.md), named `NAMESPACE/NAME`. In all other series, their work counts under its Queue.
  maar_cluster_capacity: What the nodes offer, less other schedulers' pods.
  maar_idle_gpus: GPUs, and parts of them, that no pod holds, on nodes that are not cordoned. `resource` is an extended resource, `deviceclass/<class>`, or for shared cards `volcano.sh/vgpu-number` or `volcano.sh/gpu-number`, counted in cards.
  maar_stranded_gpus: "The idle GPUs that pods of one size could not use, because a piece is too small or the node's CPU or memory would run out: the mean over the sizes in [the mix](placement.md#gpupack). It is 0 while no pod asks for any."
  maar_node_suspect: 1 for each [suspect node](../bad-nodes.md). `scope` is `cluster`, or `namespace` if only some namespaces use it last.
  maar_scheduler_errors_total: "`bind`: a gang could not be bound. `fault`: a scheduling cycle raised an exception."
  maar_gangs_placed_by_flush_total: Gangs that started only when the idle scheduler tried them again, and so later than they could have. Please report it if this keeps rising.
  volcano_queue_share: The largest ratio of allocated to deserved.
  volcano_queue_overused: With `proportion`, 1 once it has all that it deserves. With `capacity`, 1 when its share is above 1.
  volcano_unschedule_task_count: Pods that the PodGroup lacks for its minimum, also those that would fit. Namesakes in other namespaces are added.
  volcano_task_scheduling_latency_milliseconds: From a pod's creation until it is `Watched`, `Assumed` (placed), and seen `Bound`.
  volcano_scheduling_stage_duration_milliseconds: How long the `Bind` call takes.
  volcano_job_completed_phase_count: 1 for a Completed Job. The name is `NAMESPACE/NAME`.
