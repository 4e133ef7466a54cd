{{/* Each of these takes a list: the root context, and the component's name. */}}

{{- define "maar.selector" -}}
app.kubernetes.io/name: maar
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "maar.metadata" -}}
{{- $ := first . -}}
name: {{ $.Release.Name }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "maar.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
{{- end }}

{{- define "maar.pod" -}}
{{- $ := first . -}}
serviceAccountName: {{ $.Release.Name }}-{{ last . }}
priorityClassName: {{ $.Values.priorityClassName | quote }}
nodeSelector: {{ toJson $.Values.nodeSelector }}
tolerations: {{ toJson $.Values.tolerations }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "maar.selector" . | nindent 8 }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{/* It ends inside `args`, for the component to add its own. */}}
{{- define "maar.container" -}}
{{- $ := first . -}}
{{- /* A tag of digits arrives as a float. JSON prints it without an exponent. */ -}}
{{- $tag := $.Values.image.tag | default $.Chart.AppVersion | toJson | trimAll "\"" -}}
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
  httpGet: {path: /healthz, port: 8081}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: 8081}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: 8081}
  periodSeconds: 5
  timeoutSeconds: 5
command: [maar]
args:
  - {{ last . }}
  - --namespace={{ $.Release.Namespace }}
  - --healthz-address=:8081
  - --v={{ $.Values.verbosity }}
{{- end }}
