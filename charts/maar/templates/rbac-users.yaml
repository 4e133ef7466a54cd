# Roles for people. The chart binds none of them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels: {{- include "maar.labels" . | nindent 4 }}
    {{- if .Values.aggregateRoles }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [batch.volcano.sh]
    resources: [jobs, jobs/status]
    verbs: [get, list, watch]
  - apiGroups: [bus.volcano.sh]
    resources: [commands]
    verbs: [get, list, watch]
  # Queues and settings have no namespace, so only a ClusterRoleBinding shows them.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, queues, queues/status]
    verbs: [get, list, watch]
  - apiGroups: [maar.dev]
    resources: [schedulerconfigs]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels: {{- include "maar.labels" . | nindent 4 }}
    {{- if .Values.aggregateRoles }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  {{- range $group, $resource := dict "batch" "jobs" "bus" "commands" "scheduling" "podgroups" }}
  - apiGroups: [{{ $group }}.volcano.sh]
    resources: [{{ $resource }}]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  {{- end }}
---
# Never aggregated: it divides the cluster between tenants.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-manage
  labels: {{- include "maar.labels" . | nindent 4 }}
rules:
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [maar.dev]
    resources: [schedulerconfigs]
    verbs: [get, list, watch, create, update, patch, delete]
