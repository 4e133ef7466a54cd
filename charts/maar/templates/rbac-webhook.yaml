{{- $name := printf "%s-webhook" .Release.Name -}}
{{ include "maar.role" (list . "ClusterRole" "webhook") }}
rules:
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues, namespacequeues]
    verbs: [get, list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  # To check the Jobs that a JobFlow would make.
  - apiGroups: [flow.volcano.sh]
    resources: [jobtemplates]
    verbs: [get]
  # To warn of a guarantee that the cluster cannot keep, and of a Job that it cannot run.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
  # A namespace can name the queue of its PodGroups.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # To warn of a budget that Kubernetes cannot compute over a Job's pods.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # To publish its CA.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
  # For its verbosity and log format, and the names of the network's tiers.
  - apiGroups: [maar.dev]
    resources: [schedulerconfigs]
    verbs: [get, list, watch]
---
{{ include "maar.binding" (list . "ClusterRole" "webhook" "webhook") }}
---
{{ include "maar.role" (list . "Role" "webhook") }}
rules:
  # Its certificates. It creates the Secret by server-side apply, which names it.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}]
    verbs: [get, create, patch, update]
  {{- with include "maar.suppliedSecret" . }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ quote . }}]
    verbs: [get]
  {{- end }}
  # For dry runs only.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create]
---
{{ include "maar.binding" (list . "Role" "webhook" "webhook") }}
