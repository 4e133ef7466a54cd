# Every component looks for Volcano's scheduler and controller, and stands by while they run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-takeover
  labels: {{- include "maar.labels" . | nindent 4 }}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [volcano, vc-controller-manager]
    verbs: [list, watch]
  # A pod that is being deleted outlasts its Deployment.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # Whether a Deployment that looks like Volcano's has Volcano's rights.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-takeover
  labels: {{- include "maar.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}-takeover
subjects:
  {{- range list "operator" "webhook" }}
  - kind: ServiceAccount
    name: {{ $.Release.Name }}-{{ . }}
    namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
