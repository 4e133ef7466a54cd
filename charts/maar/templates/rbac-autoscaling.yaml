# What the scheduler needs to read node groups' sizes, and to ask for a whole gang's nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-autoscaling
  labels: {{- include "maar.labels" . | nindent 4 }}
rules:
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-autoscaling
  labels: {{- include "maar.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}-autoscaling
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-operator
    namespace: {{ .Release.Namespace | quote }}
