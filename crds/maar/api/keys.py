"""Well-known labels, annotations and names. Those under `maar.dev/` are Maar's own."""

SCHEDULER_NAME = "volcano"
DEFAULT_QUEUE = "default"
ROOT_QUEUE = "root"

# On a Job's pods.
JOB_NAME = "volcano.sh/job-name"
JOB_NAMESPACE = "volcano.sh/job-namespace"
JOB_VERSION = "volcano.sh/job-version"
JOB_RETRY_COUNT = "volcano.sh/job-retry-count"
JOB_FORWARDING = "volcano.sh/job-forwarding"
JOB_QUEUE = "volcano.sh/queue-name"
TASK_INDEX = "volcano.sh/task-index"
PARTITION_ID = "volcano.sh/partition-id"
TEMPLATE_UID = "volcano.sh/template-uid"
OUT_OF_SYNC = "volcano.sh/controller-out-of-sync"

# On any pod that Maar schedules.
GROUP_NAME = "scheduling.k8s.io/group-name"
TASK_NAME = "volcano.sh/task-spec"
COSCHEDULING_GROUP = "scheduling.x-k8s.io/pod-group"
TASK_PRIORITY = "volcano.sh/task-priority"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
PREEMPTABLE = "volcano.sh/preemptable"
COOLDOWN_TIME = "volcano.sh/cooldown-time"
NUMA_POLICY = "volcano.sh/numa-topology-policy"
REVOCABLE_ZONE = "volcano.sh/revocable-zone"
JDB_MIN_AVAILABLE = "volcano.sh/jdb-min-available"
JDB_MAX_UNAVAILABLE = "volcano.sh/jdb-max-unavailable"

ALLOCATION_GATE = "scheduling.volcano.sh/queue-allocation-gate"
"""A pod's annotation, and the scheduling gate that it asks for until the pod's queue has room."""

RELEASED = "maar.dev/released"
"""Set by the scheduler just before it deletes a member of a gang that it could not complete.
The Job controller replaces such a pod without running a policy or spending a retry."""

EVICTED = "maar.dev/evicted"
"""When and why the scheduler preempts or moves the pod, as the JSON of `maar.pods.evictions`.
It is set just before, and on a Job's PodGroup too."""

ADMISSION = "maar.dev/admission"
"""Set with the bind: the PodGroup, queue and priority that the pod keeps. Nobody may change it."""

RESTARTS_GANG = "maar.dev/restarts-gang"
"""It is "true" on a pod whose eviction would restart others of its Job. That is no surplus."""

DEADLINE = "maar.dev/deadline"
"""Set with the bind, for the pod to read: when its time limit is reached, in RFC 3339."""

# On a Job or a PodGroup.
TIME_LIMIT = "maar.dev/time-limit"
"""How long each attempt may run, as a Go duration."""

SUBMITTER = "maar.dev/submitter"
"""On a Job, PodGroup, CronJob or JobFlow: the user who sent it, as the API server names them."""

# On a PodGroup.
POD_SETS = "maar.dev/pod-sets"
"""The pods that `minResources` adds up, as the JSON of `maar.api.pod_sets`."""

ADAPTED_FROM = "maar.dev/adapted-from"
"""A label: the resource, such as `jobsets.jobset.x-k8s.io`, whose gang the group stands for."""

SUBGROUP_TOPOLOGY = "maar.dev/subgroup-topology"
"""By subGroupPolicy, the node labels for each of its subgroups: `{"w": {"required": "rack"}}`."""

MISSING_SOURCE = "maar.dev/missing-source"
UNSUPPORTED = "maar.dev/unsupported"
"""Why such a group must wait: its object is missing, or asks for what Maar cannot do."""

RUNNING_ESTIMATE = "maar.dev/running-estimate"
"""How long the gang expects to run, as a Go duration: a Job's `runningEstimate`."""

PROGRAM = "maar.dev/program"
"""Hashes of a Job's images, commands and size, as in `maar.pods.programs`."""

PREDICTED_START = "maar.dev/predicted-start"
"""When a waiting gang is predicted to start, in RFC 3339. It is no promise."""

PREDICTED_START_BASIS = "maar.dev/predicted-start-basis"
BY_ESTIMATES, BY_GUESS = "Estimates", "Guess"
"""Whether declared or learned run times decide the predicted start."""

SUCCEEDED_MEMBERS = "maar.dev/succeeded"
"""A JSON map from task to the number of its members that succeeded and whose pods are gone.
They still count toward the gang's minimum."""

SCHEDULING_STATE = "maar.dev/scheduling-state"
"""The gang's state, clocks and reservation, as JSON, for the next scheduler."""

DIAGNOSIS = "maar.dev/diagnosis"
"""A hash of why it waits, without the amounts. A waiting pod has one too."""

FAILED_NODES = "maar.dev/failed-nodes"
"""Where a Job's earlier attempts failed first, with commas between. Its gang uses them last."""

ALLOCATED_HYPERNODE = "volcano.sh/job-allocated-hypernode"
"""The lowest HyperNode over the gang's pods."""

DOMAINS = "maar.dev/domains"
"""The domains that the gang spans at each tier, as the JSON of `maar.api.spans`."""

SCHEDULERS_OWN = (
    SCHEDULING_STATE,
    DIAGNOSIS,
    ALLOCATED_HYPERNODE,
    DOMAINS,
    PREDICTED_START,
    PREDICTED_START_BASIS,
)
"""The scheduler writes these with the status. Nobody else sets, copies or removes them."""

SLA_WAITING_TIME = "volcano.sh/sla-waiting-time"

REQUIRED_TOPOLOGY = "maar.dev/required-topology"
PREFERRED_TOPOLOGY = "maar.dev/preferred-topology"
"""A node label, such as a rack's or a zone's. The gang's pods all get the same value of it."""

TOPOLOGY_WAIT = "maar.dev/topology-wait"
"""For how long the gang's preferred or soft topology is hard, as a Go duration."""

PLACEMENT = (REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, TOPOLOGY_WAIT)

TASK_AFFINITY = "volcano.sh/task-topology-affinity"
TASK_ANTI_AFFINITY = "volcano.sh/task-topology-anti-affinity"
"""Lists of tasks that prefer to share a node, or not to, like "ps,worker;a,b"."""

TASK_ORDER = "volcano.sh/task-topology-task-order"

# On a pod's owner.
GROUP_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"

# On the Job of a CronJob or a JobFlow.
SCHEDULED_TIME = "volcano.sh/cronjob-scheduled-timestamp"
CREATED_BY_FLOW = "volcano.sh/createdByJobFlow"
CREATED_BY_TEMPLATE = "volcano.sh/createdByJobTemplate"

# On a JobFlow.
RETRY = "maar.dev/retry"
"""Asks for the failed steps to run again, whatever its value. The operator then removes it."""

# On a HyperNode.
TOPOLOGY_SOURCE = "volcano.sh/network-topology-source"

# On a Queue.
NODE_GROUP_LIMITS = "volcano.sh/nodegroup-resource-limits"
CLOSED_BY_PARENT = "volcano.sh/closed-by-parent"
HIERARCHY = "volcano.sh/hierarchy"
HIERARCHY_WEIGHTS = "volcano.sh/hierarchy-weights"

ALLOWED_NAMESPACES = "maar.dev/allowed-namespaces"
"""The namespaces that may use the queue and those below it, separated by commas."""

ALLOWED_PRIORITY_CLASSES = "maar.dev/allowed-priority-classes"
"""Likewise. Absent, all may be used but the `system-` ones and Maar's own."""

DEFAULT_TIME_LIMIT = "maar.dev/default-time-limit"
MAX_TIME_LIMIT = "maar.dev/max-time-limit"
"""For the gangs of the queue and of those below it, as Go durations."""

UNPREEMPTABLE_BORROWING = "maar.dev/allow-unpreemptable-borrowing"
"""If "false", nothing that a tenant writes protects what the queue uses beyond its share."""

BUDGET = "maar.dev/budget"
"""The resource-hours that the queue and those below it may use in a period, like "cpu=100"."""

BUDGET_PERIOD = "maar.dev/budget-period"

MIN_RUN_TIME = "maar.dev/min-run-time"
"""For how long its gangs, and those below it, run before they can be evicted."""

USAGE = "maar.dev/usage"
"""What it has used over time, as the JSON of `maar.api.queue_usage`. The scheduler writes it."""

# For the local cluster's nodes and for `maar simulate`.
SIMULATED_RUN_TIME = "maar.dev/simulated-run-time"
"""How long a pod runs, as a Go duration."""

SIMULATED_EXIT_CODE = "maar.dev/simulated-exit-code"
"""What a pod's containers exit with, after the run time."""

SIMULATED_PULL_TIME = "maar.dev/simulated-pull-time"
"""How long a bound pod takes to start. This and the next three are for the local cluster only."""

SIMULATED_STOP_TIME = "maar.dev/simulated-stop-time"
SIMULATED_STOP_CODE = "maar.dev/simulated-stop-code"
"""How long after SIGTERM a pod's containers exit, and with what."""

SIMULATED_FAILURE = "maar.dev/simulated-failure"
"""What goes wrong with a pod, or with a node."""

SIMULATED_LOG = "maar.dev/simulated-log"
"""Lines for the pod's log, in the local cluster."""

SIMULATED_ARRIVAL = "maar.dev/simulated-arrival"
"""How long after the start of a simulation the object is created, as a Go duration."""

COMMAND_DIGEST = "maar.dev/command-digest"
"""On a pod or template that `maar snapshot` writes: a hash of the commands that it leaves out."""

SNAPSHOT_TIME = "maar.dev/snapshot-time"
"""On the SchedulerConfig that `maar snapshot` writes: when the cluster was read."""

SNAPSHOT_LEFT_OUT = "maar.dev/snapshot-left-out"
"""Beside it: what the snapshot lacks of the scheduler's settings, as a JSON list."""
