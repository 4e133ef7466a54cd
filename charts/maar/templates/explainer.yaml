{{- if .Values.explainer.enabled }}
{{- $component := list . "explainer" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "maar.metadata" $component | nindent 2 }}
---
# It lists what scheduling reads when it is asked, and writes nothing but its answers.
{{ include "maar.role" (list . "ClusterRole" "explainer") }}
rules:
  # It patches a query itself only to remove finalizers.
  - apiGroups: [maar.dev]
    resources: [explainqueries, queuequeries]
    verbs: [list, watch, patch, delete]
  - apiGroups: [maar.dev]
    resources: [explainqueries/status, queuequeries/status]
    verbs: [patch]
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - resourcequotas
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
    resourceNames: [cluster-autoscaler-status]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
    resourceNames: [localvolumes.hwameistor.io]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [hwameistor.io]
    resources:
      [localdisknodes, localdiskvolumes, localstoragenodes, localvolumes, localvolumesnapshots]
    verbs: [list]
  - apiGroups: [maar.dev]
    resources: [nodefailurehistories, nodereservations, runtimehistories, schedulerconfigs]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [nodeinfo.volcano.sh]
    resources: [numatopologies]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources:
      [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [scheduling.volcano.sh]
    resources: [namespacequeues, podgroups, queues]
    verbs: [list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list]
---
{{ include "maar.binding" (list . "ClusterRole" "explainer" "explainer") }}
---
{{ include "maar.deployment" $component }}
      containers:
        - {{- include "maar.container" $component | nindent 10 }}
            {{- range include "maar.schedulerNames" . | fromJsonArray }}
            - {{ print "--scheduler-name=" . | quote }}
            {{- end }}
{{- end }}
