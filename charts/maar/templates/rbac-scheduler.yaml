# The scheduler is the operator's subprocess, so it shares the operator's ServiceAccount.
{{ include "maar.role" (list . "ClusterRole" "scheduler") }}
rules:
  - apiGroups: [""]
    resources: [limitranges, namespaces, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  # Members of a gang that cannot be completed are annotated, then deleted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction, events]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch, patch]
  # Each Queue's use over time is kept in an annotation.
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues, namespacequeues]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues/status, namespacequeues/status]
    verbs: [patch]
  - apiGroups: [maar.dev]
    resources: [nodefailurehistories]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [maar.dev]
    resources: [schedulerconfigs]
    verbs: [get, list, watch]
  - apiGroups: [maar.dev]
    resources: [schedulerconfigs/status]
    verbs: [patch]
  # Setting an owner takes the right to delete, where OwnerReferencesPermissionEnforcement is on.
  - apiGroups: [maar.dev]
    resources: [runtimehistories]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]

  # --- Maintenance and bookings
  - apiGroups: [maar.dev]
    resources: [nodereservations]
    verbs: [list, watch]
  - apiGroups: [maar.dev]
    resources: [nodereservations/status]
    verbs: [patch]

  # --- Placing pods by their volumes, and binding their claims
  # A claim gets its selected node, and an existing volume its claim.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # The kinds below are watched once this CRD exists.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
    resourceNames: [localvolumes.hwameistor.io]
  - apiGroups: [hwameistor.io]
    resources:
      [localdisknodes, localdiskvolumes, localstoragenodes, localvolumes, localvolumesnapshots]
    verbs: [list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list, watch]

  # --- Allocating devices
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # A claim gets a finalizer. Those for extended resources are created and deleted too.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, update, delete]
  # From Kubernetes 1.36, a change to `allocation` or `reservedFor` needs both.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding, resourceclaims/status]
    verbs: [update]
  - apiGroups: [nodeinfo.volcano.sh]
    resources: [numatopologies]
    verbs: [list, watch]

  # --- The nodes' load, from metrics-server or Prometheus Adapter
  - apiGroups: [metrics.k8s.io]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [custom.metrics.k8s.io]
    resources: [nodes/node_cpu_usage_avg, nodes/node_memory_usage_avg]
    verbs: [get]

  # --- Node groups' sizes, and asking for a whole gang's nodes
  # In any namespace, since the SchedulerConfig says where the autoscaler runs.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
    resourceNames: [cluster-autoscaler-status]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get, create, delete]
---
{{ include "maar.binding" (list . "ClusterRole" "scheduler" "operator") }}
---
{{ include "maar.role" (list . "Role" "scheduler") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames: [maar-scheduler]
---
{{ include "maar.binding" (list . "Role" "scheduler" "operator") }}
