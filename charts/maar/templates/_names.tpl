{{/* Takes the root context. */}}
{{- define "maar.labels" -}}
{{- /* Here, as every object has labels. --reuse-values leaves out the defaults of new values. */ -}}
{{- if not (and .Values.explainer .Values.history) -}}
{{- fail "the values are those of an older chart: upgrade with --reset-then-reuse-values, not --reuse-values" -}}
{{- end -}}
app.kubernetes.io/name: maar
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: maar
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* These three take a list: the root context, and the component's name. */}}

{{- define "maar.selector" -}}
app.kubernetes.io/name: maar
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "maar.componentLabels" -}}
{{ include "maar.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "maar.metadata" -}}
{{- $ := first . -}}
name: {{ $.Release.Name }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "maar.componentLabels" . | nindent 2 }}
{{- end }}

{{/* These two take the root context. */}}

{{- define "maar.webhookHost" -}}
{{- if .Values.webhook.url -}}
{{ (urlParse .Values.webhook.url).hostname }}
{{- else -}}
{{ .Release.Name }}-webhook.{{ .Release.Namespace }}.svc
{{- end }}
{{- end }}

{{/* The Secret that supplies the webhook's certificate. Empty when the webhook makes its own. */}}
{{- define "maar.suppliedSecret" -}}
{{- $tls := .Values.webhook.tls -}}
{{- if and $tls.existingSecret $tls.certManager.enabled -}}
{{ fail "set only one of webhook.tls.existingSecret and webhook.tls.certManager.enabled" }}
{{- else if eq $tls.existingSecret (print .Release.Name "-webhook") -}}
{{ fail (printf "webhook.tls.existingSecret: the webhook writes to %s itself: give your Secret another name" $tls.existingSecret) }}
{{- else if $tls.certManager.enabled -}}
{{ .Release.Name }}-webhook-issued
{{- else -}}
{{ $tls.existingSecret }}
{{- end }}
{{- end }}

{{/* NAME or NAMESPACE/NAME, of the ConfigMap with the settings for discovering HyperNodes. */}}
{{- define "maar.controllerConfigMap" -}}
{{ (.Values.topologyDiscovery).configMap | default (print .Release.Name "-controller-configmap") }}
{{- end }}
