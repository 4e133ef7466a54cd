{{/* Each of these takes a list: the root context, and the component's name. */}}

{{/* It ends inside the pod's `spec`, for the component to add its containers and volumes. */}}
{{- define "maar.deployment" -}}
{{- $ := first . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "maar.metadata" . | nindent 2 }}
spec:
  replicas: {{ (get $.Values (last .)).replicas }}
  strategy:
    {{- if eq (last .) "history" }}
    # The old pod holds the volume, and the new one may change the database's schema.
    type: Recreate
    {{- else if eq (last .) "explainer" }}
    # Queries can wait, and full nodes have no room for one more pod.
    type: Recreate
    {{- else if (get $.Values (last .)).hostNetwork }}
    # The old pod holds its node's ports, and there may be no other node for the new one.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    # A new version that cannot start takes nothing down.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "maar.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "maar.componentLabels" . | fromYaml) ($.Values.podLabels | default dict) | toJson }}
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      {{- include "maar.pod" . | nindent 6 }}
{{- end }}

{{/* A lone replica gets none: it would protect nothing, or block every drain. */}}
{{- define "maar.budget" -}}
{{- if gt (int (get (first .).Values (last .)).replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "maar.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "maar.selector" . | nindent 6 }}
{{- end }}
{{- end }}

{{- define "maar.placement" -}}
{{- $ := first . -}}
{{- $affinity := $.Values.affinity | default dict | deepCopy -}}
{{- $tolerations := $.Values.tolerations | default list -}}
{{- if $.Values.runOnControlPlane -}}
  {{- /* Distributions give the label different values. Terms are alternatives, so each needs it. */ -}}
  {{- $role := dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists" -}}
  {{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
  {{- $nodes := $affinity.nodeAffinity | default dict -}}
  {{- $terms := dig $required "nodeSelectorTerms" list $nodes | default (list dict) -}}
  {{- range $terms -}}
    {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $role) -}}
  {{- end -}}
  {{- $_ := set $affinity "nodeAffinity" (set $nodes $required (dict "nodeSelectorTerms" $terms)) -}}
  {{- $tolerations = append $tolerations $role -}}
{{- end -}}
nodeSelector: {{ toJson $.Values.nodeSelector }}
affinity: {{ toJson $affinity }}
tolerations: {{ toJson $tolerations }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    {{- /* Two operators on one node would contend for its one log socket. */}}
    whenUnsatisfiable: {{ and $.Values.logSocket.hostMount (eq (last .) "operator") | ternary "DoNotSchedule" "ScheduleAnyway" }}
    nodeTaintsPolicy: Honor
    # Or the pods that a rollout is about to stop would push the new ones together.
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "maar.selector" . | nindent 8 }}
{{- end }}

{{- define "maar.pod" -}}
{{- $ := first . -}}
serviceAccountName: {{ $.Release.Name }}-{{ last . }}
priorityClassName: {{ $.Values.priorityClassName | quote }}
{{ include "maar.placement" . }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
# The image names its user. OpenShift assigns another, and refuses a pod that asks for its own.
securityContext:
  runAsNonRoot: true
  {{- with (get $.Values (last .)).fsGroup }}
  fsGroup: {{ int . }}
  {{- end }}
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{/* It ends inside `args`, for the component to add its own. */}}
{{- define "maar.container" -}}
{{- $ := first . -}}
{{- /* A tag of digits arrives as a float. JSON prints it without an exponent. */ -}}
{{- $tag := $.Values.image.tag | default $.Chart.AppVersion | toJson | trimAll "\"" -}}
{{- $health := dict "port" 8081 -}}
{{- if (get $.Values (last .)).hostNetwork -}}
  {{- /* The kubelet shares this loopback, so nothing else need reach the port. */ -}}
  {{- $health = dict "host" "127.0.0.1" "port" (include "maar.hostHealthPort" $ | int) -}}
{{- end -}}
name: {{ last . }}
image: "{{ $.Values.image.repository }}:{{ $tag }}"
imagePullPolicy: {{ $.Values.image.pullPolicy }}
resources: {{ toJson (get $.Values (last .)).resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
startupProbe:
  httpGet: {{ merge (dict "path" "/healthz") $health | toJson }}
  periodSeconds: 2
  # Five minutes: with a small CPU request on a busy node, the imports alone can take two.
  failureThreshold: 150
livenessProbe:
  httpGet: {{ merge (dict "path" "/healthz") $health | toJson }}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {{ merge (dict "path" "/readyz") $health | toJson }}
  periodSeconds: 5
  timeoutSeconds: 5
command: [maar]
args:
  - {{ last . }}
  {{- if has (last .) (list "operator" "webhook") }}
  - --namespace={{ $.Release.Namespace }}
  {{- end }}
  - --healthz-address={{ get $health "host" }}:{{ $health.port }}
  - --v={{ $.Values.verbosity }}
{{- end }}
