# What the Job controller needs beyond the operator's own role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-jobs
  labels: {{- include "maar.labels" . | nindent 4 }}
rules:
  # A patch names a Job's claims, and a delete ends its time to live.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get, patch, delete]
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-jobs
  labels: {{- include "maar.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}-jobs
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-operator
    namespace: {{ .Release.Namespace | quote }}
