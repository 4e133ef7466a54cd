{{- $class := .Values.priorityClassName | default "" }}
{{- if eq $class "maar-critical" }}
# The webhook, the scheduler and an admission policy keep tenants from this class, by its name.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $class }}
  labels: {{- include "maar.labels" . | nindent 4 }}
description: For Maar's own pods. They go first, and wait for room rather than end somebody's work.
# The highest that is not a system class.
value: 1000000000
preemptionPolicy: Never
{{- else if hasPrefix "system-" $class }}
# GKE admits a pod of a system class only in a namespace that has a quota for that class.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "maar.metadata" (list . "priority") | nindent 2 }}
spec:
  # No real limit: pods that are stuck on lost nodes must not keep their successors out.
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote $class }}]}
{{- end }}
