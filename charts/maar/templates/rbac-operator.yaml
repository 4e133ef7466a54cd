# What the operator process and its controllers need.
{{ include "maar.role" (list . "ClusterRole" "operator") }}
rules:
  # Server-side apply names its object, so even `create` can be held to these.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, create, patch]
    resourceNames:
      - clusterhistoryqueries.maar.dev
      - commands.bus.volcano.sh
      - cronjobs.batch.volcano.sh
      - explainqueries.maar.dev
      - historyqueries.maar.dev
      - hypernodes.topology.volcano.sh
      - jobflows.flow.volcano.sh
      - jobs.batch.volcano.sh
      - jobtemplates.flow.volcano.sh
      - nodefailurehistories.maar.dev
      - nodereservations.maar.dev
      - namespacequeues.scheduling.volcano.sh
      - numatopologies.nodeinfo.volcano.sh
      - podgroups.scheduling.volcano.sh
      - queuequeries.maar.dev
      - queues.scheduling.volcano.sh
      - runtimehistories.maar.dev
      - schedulerconfigs.maar.dev
  - apiGroups: [bus.volcano.sh]
    resources: [commands]
    verbs: [list, watch, delete]
  - apiGroups: [maar.dev]
    resources: [schedulerconfigs]
    verbs: [get, list, watch, create]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues/status, namespacequeues/status]
    verbs: [patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [namespacequeues]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch, create, patch, delete]
  # A pod without a group is annotated into an automatic one, sized by its owner's annotations.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if (.Values.metrics).enabled }}
  # To learn whether a scraper may see the series that name queues and jobs.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}

  # --- The gangs of other APIs. Each is watched only once a pod refers to it.
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups, workloads]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list, watch]

  # --- The HyperNode controller
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
    resourceNames: [{{ include "maar.controllerConfigMap" . | base | quote }}]

  # --- The CronJob, JobFlow and JobTemplate controllers
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [create]
  - apiGroups: [batch.volcano.sh]
    resources: [cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [batch.volcano.sh]
    resources: [cronjobs/status, cronjobs/finalizers]
    verbs: [update]
  # A patch removes the annotation that asks for a retry.
  - apiGroups: [flow.volcano.sh]
    resources: [jobflows]
    verbs: [get, list, watch, patch]
  - apiGroups: [flow.volcano.sh]
    resources: [jobflows/status, jobflows/finalizers]
    verbs: [update]
  - apiGroups: [flow.volcano.sh]
    resources: [jobtemplates]
    verbs: [list, watch]
  - apiGroups: [flow.volcano.sh]
    resources: [jobtemplates/status]
    verbs: [patch]

  # --- The Job controller
  # A patch names a Job's claims, and a delete ends its time to live.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get, list, watch, patch, delete]
  # Some clusters ask for `finalizers` before a child may block its owner's deletion.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs/status, jobs/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, create]
  # The job plugins' objects are read by name, and never listed.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, create, delete]
---
{{ include "maar.binding" (list . "ClusterRole" "operator" "operator") }}
---
{{ include "maar.role" (list . "Role" "operator") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames: [maar-operator]
---
{{ include "maar.binding" (list . "Role" "operator" "operator") }}
