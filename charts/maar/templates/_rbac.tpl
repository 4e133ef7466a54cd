{{/* Each of these takes a list: the root context, ClusterRole or Role, and the role's name. */}}

{{/* It ends inside `labels`, for the role to add its own, and then its `rules`. */}}
{{- define "maar.role" -}}
{{- $ := first . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}
metadata:
  name: {{ $.Release.Name }}-{{ index . 2 }}
  {{- if hasPrefix "Role" (index . 1) }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "maar.labels" $ | nindent 4 }}
{{- end }}

{{/* The rest of the list is the components that get the role. A binding begins as its role does. */}}
{{- define "maar.binding" -}}
{{- $ := first . -}}
{{ include "maar.role" (list $ (print (index . 1) "Binding") (index . 2)) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ $.Release.Name }}-{{ index . 2 }}
subjects:
  {{- range slice . 3 }}
  - kind: ServiceAccount
    name: {{ $.Release.Name }}-{{ . }}
    namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
{{- end }}
