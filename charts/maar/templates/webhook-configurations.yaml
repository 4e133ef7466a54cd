{{- /*
No hook sees pods, so the cluster runs on while the webhook is down. There is no caBundle here:
the webhook publishes it, and an upgrade leaves alone a field that the chart never sets.
*/ -}}

{{- /* Takes a list: the root context, the verb, group, version and resource, and the operations. */ -}}
{{- define "maar.hook" -}}
{{- $ := index . 0 -}}
{{- $path := printf "/%s/%s" (index . 4) (index . 1) -}}
name: {{ index . 1 }}.{{ index . 4 }}.maar.dev
admissionReviewVersions: [v1]
sideEffects: None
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
  - apiGroups: [{{ index . 2 }}]
    apiVersions: [{{ index . 3 }}]
    resources: [{{ index . 4 }}]
    operations: [{{ index . 5 }}]
{{- end }}

{{- /* Labels, finalizers, garbage collection and a PodGroup's status never wait for a hook. */ -}}
{{- $specChanged := "request.operation != 'UPDATE' || object.?spec != oldObject.?spec" }}

{{- /*
A Job's own PodGroup was admitted with the Job. Its controller must be able to create it again
after a restart, even while the queue is Closing. The operator also makes podgroup-<uid> for plain
pods, with whatever owner they claim, and those are checked.
*/ -}}
{{- $operator := printf "system:serviceaccount:%s:%s-operator" .Release.Namespace .Release.Name }}
{{- $ownedByJob := "object.metadata.?ownerReferences.orValue([]).exists(o, o.apiVersion == 'batch.volcano.sh/v1alpha1' && o.kind == 'Job' && o.name != 'podgroup' && object.metadata.name == o.name + '-' + o.uid)" }}
{{- $notJobController := printf "request.userInfo.username != '%s' || !%s" $operator $ownedByJob }}

{{- /*
While Maar takes over, Volcano's controller must not be refused by a webhook that is still starting:
it gives up on the Job. A tenant's namesake account has no right to a Queue's status.
*/ -}}
{{- $namedAsVolcano := "request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*volcano.*-(controllers|scheduler)$')" }}
{{- $keepsQueues := "authorizer.group('scheduling.volcano.sh').resource('queues').subresource('status').check('update').allowed()" }}
{{- $notVolcano := dict "name" "not-from-volcano" "expression" (printf "!%s || !%s" $namedAsVolcano $keepsQueues) | toJson }}

{{- $queueChanged := $specChanged }}
{{- range list "volcano.sh/hierarchy" "volcano.sh/hierarchy-weights" "maar.dev/allowed-namespaces" }}
{{- $queueChanged = printf "%s || object.metadata.?annotations[?'%s'] != oldObject.metadata.?annotations[?'%s']" $queueChanged . . }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}-webhook
  labels: {{- include "maar.labels" . | nindent 4 }}
webhooks:
  - {{- include "maar.hook" (list . "mutate" "batch.volcano.sh" "v1alpha1" "jobs" "CREATE, UPDATE") | nindent 4 }}
    failurePolicy: Fail
    timeoutSeconds: 30
    matchConditions:
      - {{ $notVolcano }}
      - name: spec-changed
        expression: {{ quote $specChanged }}
  - {{- include "maar.hook" (list . "mutate" "scheduling.volcano.sh" "v1beta1" "queues" "CREATE, UPDATE") | nindent 4 }}
    failurePolicy: Fail
    timeoutSeconds: 30
    matchConditions:
      - {{ $notVolcano }}
      - name: spec-or-annotations-changed
        expression: {{ quote $queueChanged }}
      - name: lacks-a-default
        expression: >-
          !object.?spec.?reclaimable.hasValue() || object.spec.?weight.orValue(0) == 0 ||
          object.metadata.?annotations[?'volcano.sh/hierarchy'].hasValue()
  - {{- include "maar.hook" (list . "mutate" "scheduling.volcano.sh" "v1beta1" "podgroups" "CREATE, UPDATE") | nindent 4 }}
    failurePolicy: Fail
    timeoutSeconds: 30
    matchConditions:
      - {{ $notVolcano }}
      - name: enters-the-default-queue
        expression: >-
          object.?spec.?queue.orValue('') in ['', 'default'] &&
          (request.operation != 'UPDATE' || object.?spec.?queue != oldObject.?spec.?queue)
      - name: not-from-the-job-controller
        expression: {{ quote $notJobController }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}-webhook
  labels: {{- include "maar.labels" . | nindent 4 }}
  {{- with include "maar.suppliedSecret" . }}
  # Here and not in a flag, so that old and new replicas agree on it during a rollout.
  annotations:
    maar.dev/certificate-secret: {{ quote . }}
  {{- end }}
webhooks:
  - {{- include "maar.hook" (list . "validate" "batch.volcano.sh" "v1alpha1" "jobs" "CREATE, UPDATE") | nindent 4 }}
    failurePolicy: Fail
    timeoutSeconds: 30
    matchConditions:
      - {{ $notVolcano }}
      - name: spec-changed
        expression: {{ quote $specChanged }}
  - {{- include "maar.hook" (list . "validate" "scheduling.volcano.sh" "v1beta1" "queues" "CREATE, UPDATE, DELETE") | nindent 4 }}
    failurePolicy: Fail
    timeoutSeconds: 30
    matchConditions:
      - {{ $notVolcano }}
      - name: spec-or-annotations-changed
        expression: {{ quote $queueChanged }}
  - {{- include "maar.hook" (list . "validate" "scheduling.volcano.sh" "v1beta1" "podgroups" "CREATE, UPDATE") | nindent 4 }}
    failurePolicy: Fail
    timeoutSeconds: 30
    matchConditions:
      - {{ $notVolcano }}
      - name: spec-changed
        expression: {{ quote $specChanged }}
      - name: not-from-the-job-controller
        expression: {{ quote $notJobController }}
  - {{- include "maar.hook" (list . "validate" "bus.volcano.sh" "v1alpha1" "commands" "CREATE, UPDATE") | nindent 4 }}
    failurePolicy: Fail
    timeoutSeconds: 30
    matchConditions:
      - {{ $notVolcano }}
      - name: action-or-target-changed
        expression: >-
          request.operation != 'UPDATE' ||
          object.?action != oldObject.?action || object.?target != oldObject.?target
  # Settings must stay changeable during an outage. The scheduler checks them again.
  - {{- include "maar.hook" (list . "validate" "maar.dev" "v1alpha1" "schedulerconfigs" "CREATE, UPDATE") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 5
    matchConditions:
      - name: spec-changed
        expression: {{ quote $specChanged }}
