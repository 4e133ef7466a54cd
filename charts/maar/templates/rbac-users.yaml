# Roles for people. The chart binds none of them.
{{ include "maar.role" (list . "ClusterRole" "view") }}
    {{- if .Values.aggregateRoles }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [batch.volcano.sh]
    resources: [jobs, jobs/status, cronjobs, cronjobs/status]
    verbs: [get, list, watch]
  - apiGroups: [flow.volcano.sh]
    resources: [jobflows, jobflows/status, jobtemplates, jobtemplates/status]
    verbs: [get, list, watch]
  - apiGroups: [bus.volcano.sh]
    resources: [commands]
    verbs: [get, list, watch]
  {{- if .Values.explainer.enabled }}
  # Creating one asks the explainer a question about the namespace.
  - apiGroups: [maar.dev]
    resources: [explainqueries, queuequeries]
    verbs: [create, get, delete]
  {{- end }}
  # Queues, HyperNodes and settings have no namespace, so only a ClusterRoleBinding shows them.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues, queues/status, namespacequeues]
    verbs: [get, list, watch]
  - apiGroups: [maar.dev]
    resources: [nodereservations]
    verbs: [get, list, watch]
  - apiGroups: [maar.dev]
    resources: [nodefailurehistories]
    verbs: [get, list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [get, list, watch]
  - apiGroups: [maar.dev]
    resources: [runtimehistories, schedulerconfigs]
    verbs: [get, list, watch]
  {{- if .Values.history.enabled }}
  # Creating one reads the history. The second has no namespace, and tells of them all.
  - apiGroups: [maar.dev]
    resources: [historyqueries, clusterhistoryqueries]
    verbs: [create, get, delete]
  {{- end }}
---
{{ include "maar.role" (list . "ClusterRole" "edit") }}
    {{- if .Values.aggregateRoles }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  {{- range $group, $resources := dict "batch" "cronjobs" "flow" "jobflows, jobtemplates" }}
  - apiGroups: [{{ $group }}.volcano.sh]
    resources: [{{ $resources }}]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  {{- end }}
  {{- range $group, $resource := dict "batch" "jobs" "bus" "commands" "scheduling" "podgroups" }}
  - apiGroups: [{{ $group }}.volcano.sh]
    resources: [{{ $resource }}]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  {{- end }}
  - apiGroups: [scheduling.volcano.sh]
    resources: [namespacequeues]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # To follow a Job. Whoever may create one can already mount any Secret of the namespace. These
  # are not in the view role, which is often bound cluster-wide to show the queues.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
# For `maar job exec`. It stands apart, as it reaches into every pod of the namespace.
{{ include "maar.role" (list . "ClusterRole" "exec") }}
rules:
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
---
# Never aggregated: it divides the cluster between tenants.
{{ include "maar.role" (list . "ClusterRole" "manage") }}
rules:
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [maar.dev]
    resources: [nodereservations, schedulerconfigs]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [maar.dev]
    resources: [runtimehistories]
    verbs: [get, list, watch, delete]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [maar.dev]
    resources: [nodefailurehistories]
    verbs: [get, list, watch, delete]
