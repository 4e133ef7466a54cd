{{/* CEL that the hooks and the policies share. These three take the root context. */}}

{{- define "maar.isOperator" -}}
request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}-operator'
{{- end }}

{{/*
A check without a namespace asks about all of them, which no Role can grant. Maar's own account
comes first, so that the scheduler's writes cost one comparison.
*/}}
{{- define "maar.maySchedule" -}}
({{ include "maar.isOperator" . }} || authorizer.group('').resource('pods').subresource('binding').check('create').allowed())
{{- end }}

{{/* As a JSON list. */}}
{{- define "maar.schedulerNames" -}}
{{- $names := list -}}
{{- range regexFindAll "-scheduler-name[= ][^ ]+" (join " " .Values.operator.extraArgs) -1 -}}
{{- $names = append $names (regexReplaceAll "^-scheduler-name." . "") -}}
{{- end -}}
{{ $names | default (list "volcano") | toJson }}
{{- end }}

{{/* Takes an annotation's key. For an update only. */}}
{{- define "maar.annotationChanged" -}}
object.metadata.?annotations[?'{{ . }}'] != oldObject.metadata.?annotations[?'{{ . }}']
{{- end }}

{{/*
One hook. It takes a list: the root context, the seed of the secret paths, and a dict of
  verb, resource   its path, and its name after `prefix`
  operations
  policy, seconds  its failurePolicy and timeoutSeconds
  secret           whether its path ends in a token, which proves that the API server calls
  conditions       its matchConditions, by name

When a hook that fails closed cannot be reached, the API server quotes its URL to the client. So
each hook has a token of its own, and a secret hook that tenants can trigger must be `Ignore`.
*/}}
{{- define "maar.hook" -}}
{{- $ := index . 0 -}}
{{- $hook := index . 2 -}}
{{- $versions := dict
  "cronjobs" "batch.volcano.sh/v1alpha1"
  "jobflows" "flow.volcano.sh/v1alpha1" "jobtemplates" "flow.volcano.sh/v1alpha1"
  "jobs" "batch.volcano.sh/v1alpha1" "commands" "bus.volcano.sh/v1alpha1"
  "namespacequeues" "scheduling.volcano.sh/v1beta1" "pods" "/v1"
  "queues" "scheduling.volcano.sh/v1beta1" "podgroups" "scheduling.volcano.sh/v1beta1"
  "hypernodes" "topology.volcano.sh/v1alpha1" "schedulerconfigs" "maar.dev/v1alpha1" -}}
{{- $path := printf "/%s/%s" $hook.resource $hook.verb -}}
{{- if $hook.secret -}}
{{- $path = printf "%s/%s" $path (print (index . 1) $path | sha256sum | trunc 32) -}}
{{- end -}}
name: {{ $hook.prefix }}{{ $hook.verb }}.{{ $hook.resource }}.maar.dev
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ $hook.policy | default "Fail" }}
timeoutSeconds: {{ $hook.seconds | default 30 }}
clientConfig:
  {{- if $.Values.webhook.url }}
  url: {{ print (trimSuffix "/" $.Values.webhook.url) $path | quote }}
  {{- else }}
  service:
    name: {{ $.Release.Name }}-webhook
    namespace: {{ $.Release.Namespace | quote }}
    port: 443
    path: {{ $path }}
  {{- end }}
rules:
  - apiGroups: [{{ get $versions $hook.resource | dir | trimPrefix "/" | quote }}]
    apiVersions: [{{ get $versions $hook.resource | base }}]
    resources: [{{ $hook.resource }}]
    operations: [{{ $hook.operations | default "CREATE, UPDATE" }}]
matchConditions:
  {{- range $name, $expression := $hook.conditions }}
  - name: {{ $name }}
    expression: {{ quote $expression }}
  {{- end }}
{{- end }}

{{/*
Hooks, then a twin of each that gives up early and fails open, for Volcano's own accounts. It takes
what maar.hook takes, with a list of dicts.

While Maar takes over, Volcano's controller must not be refused by a webhook that is still starting:
it gives up on the Job. The name only saves everyone else the checks. What counts is the right to
a Queue's status, with the right to bind or create pods in every namespace. Such an account skips
nothing: while the webhook is up and Volcano does not run, it is held to every rule.
*/}}
{{- define "maar.hooksAndTwins" -}}
{{- $ := index . 0 -}}
{{- $seed := index . 1 -}}
{{- $isVolcano := join " && " (list
  "request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*volcano.*-(controllers|scheduler)$')"
  "authorizer.group('scheduling.volcano.sh').resource('queues').subresource('status').check('update').allowed()"
  "(request.userInfo.username.endsWith('-scheduler') ? authorizer.group('').resource('pods').subresource('binding') : authorizer.group('').resource('pods')).check('create').allowed()") -}}
{{- range index . 2 }}
{{- $others := dict "conditions" (dict "not-from-volcano" (printf "!(%s)" $isVolcano)) }}
- {{- include "maar.hook" (list $ $seed (merge $others .)) | nindent 2 }}
{{- end }}
{{- range index . 2 }}
{{- $twin := dict "prefix" "volcano-" "policy" "Ignore" "seconds" 5 "conditions" (dict "from-volcano" $isVolcano) }}
- {{- include "maar.hook" (list $ $seed (merge $twin .)) | nindent 2 }}
{{- end }}
{{- end }}
