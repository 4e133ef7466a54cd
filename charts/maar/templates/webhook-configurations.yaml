{{- /*
No hook can refuse a pod, so the cluster runs on while the webhook is down. There is no caBundle
here: the webhook publishes it, and an upgrade leaves alone a field that the chart never sets.
*/ -}}
{{- $name := printf "%s-webhook" .Release.Name }}

{{- /* An upgrade keeps the seed of the secret paths. The webhook follows it if it does change. */ -}}
{{- $stored := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" $name }}
{{- $seed := .Values.webhook.pathSeed | default (dig "metadata" "annotations" "maar.dev/path-seed" "" $stored) | default (randAlphaNum 32) }}

{{- /* Labels, finalizers, garbage collection and the scheduler's writes never wait for a hook. */ -}}
{{- $specChanged := "request.operation != 'UPDATE' || object.?spec != oldObject.?spec" }}
{{- $gangChanged := printf "%s || %s || %s" $specChanged (include "maar.annotationChanged" "maar.dev/topology-wait") (include "maar.annotationChanged" "maar.dev/time-limit") }}

{{- /*
A Job's own PodGroup was admitted with the Job. Its controller must be able to create it again
after a restart, even while the queue is Closing. The operator also makes podgroup-<uid> for plain
pods, with whatever owner they claim, and those are checked.
*/ -}}
{{- $ownedByJob := "object.metadata.?ownerReferences.orValue([]).exists(o, o.apiVersion == 'batch.volcano.sh/v1alpha1' && o.kind == 'Job' && o.name != 'podgroup' && object.metadata.name == o.name + '-' + o.uid)" }}
{{- $notJobController := printf "!(%s && %s)" (include "maar.isOperator" .) $ownedByJob }}

{{- $queueChanged := $specChanged }}
{{- range list "maar.dev/default-time-limit" "maar.dev/max-time-limit" "volcano.sh/hierarchy" "volcano.sh/hierarchy-weights" "maar.dev/allowed-namespaces" "maar.dev/allowed-priority-classes" "maar.dev/allow-unpreemptable-borrowing" "volcano.sh/nodegroup-resource-limits" }}
{{- $queueChanged = printf "%s || %s" $queueChanged (include "maar.annotationChanged" .) }}
{{- end }}
{{- range list "maar.dev/budget" "maar.dev/budget-period" "maar.dev/min-run-time" }}
{{- $queueChanged = printf "%s || %s" $queueChanged (include "maar.annotationChanged" .) }}
{{- end }}
{{- $lacksDefault := "!object.?spec.?reclaimable.hasValue() || object.spec.?weight.orValue(0) == 0 || object.metadata.?annotations[?'volcano.sh/hierarchy'].hasValue()" }}

{{- $entersQueue := "request.operation != 'UPDATE' || object.?spec.?queue != oldObject.?spec.?queue" }}
{{- $asksAnew := printf "request.operation == 'UPDATE' && object.?spec.?queue.orValue('').startsWith('namespace/') && (object.?spec.?priorityClassName != oldObject.?spec.?priorityClassName || %s)" (include "maar.annotationChanged" "maar.dev/time-limit") }}
{{- $entersOrAsksAnew := dict "enters-a-queue-or-changes-class-or-limit" (printf "%s || (%s)" $entersQueue $asksAnew) }}
{{- $entersDefault := printf "object.?spec.?queue.orValue('') in ['', 'default'] && (%s)" $entersQueue }}

{{- /*
A PodGroup's status has no subresource. This is one expression, because the API server evaluates
every condition, and the authorizer should be asked only about a write that needs it.
*/ -}}
{{- $setsStatus := "has(object.status) && object.status != {}" }}
{{- $changesStatus := "object.?status != oldObject.?status" }}
{{- range list "maar.dev/scheduling-state" "maar.dev/diagnosis" "volcano.sh/job-allocated-hypernode" "maar.dev/domains" }}
{{- $setsStatus = printf "%s || object.metadata.?annotations[?'%s'].hasValue()" $setsStatus . }}
{{- $changesStatus = printf "%s || %s" $changesStatus (include "maar.annotationChanged" .) }}
{{- end }}
{{- $writesStatus := printf "!(%s) && (request.operation == 'UPDATE' ? (%s) : (%s)) && !%s" (include "maar.isOperator" .) $changesStatus $setsStatus (include "maar.maySchedule" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "maar.labels" . | nindent 4 }}
  annotations:
    maar.dev/path-seed: {{ quote $seed }}
webhooks:
  {{- include "maar.hooksAndTwins" (list . $seed (list
    (dict "verb" "mutate" "resource" "jobs" "conditions" (dict "spec-changed" $specChanged))
    (dict "verb" "mutate" "resource" "queues" "conditions" (dict "spec-or-annotations-changed" $queueChanged "lacks-a-default" $lacksDefault))
    (dict "verb" "mutate" "resource" "podgroups" "conditions" (dict "a-tenant-writes-the-status" $writesStatus))
  )) | nindent 2 }}
  - {{- include "maar.hook" (list . $seed (dict
      "verb" "default-queue" "resource" "podgroups" "secret" true "policy" "Ignore" "seconds" 10
      "conditions" (dict "enters-the-default-queue" $entersDefault "not-from-the-job-controller" $notJobController)
    )) | nindent 4 }}
  # It fails open, as the scheduler holds a pod to its quota with or without the gate.
  - {{- include "maar.hook" (list . $seed (dict
      "verb" "mutate" "resource" "pods" "operations" "CREATE" "policy" "Ignore" "seconds" 5
      "conditions" (dict "asks-for-the-allocation-gate" (printf "object.metadata.?annotations[?'scheduling.volcano.sh/queue-allocation-gate'].orValue('') == 'true' && object.spec.schedulerName in %s" (include "maar.schedulerNames" .)))
    )) | nindent 4 }}
  {{- /* These fail open, and a policy then refuses a false name. `mutate` names a new Job's. */}}
  {{- range list "jobs" "podgroups" "cronjobs" "jobflows" }}
  {{- $changed := include "maar.annotationChanged" "maar.dev/submitter" }}
  {{- $when := ternary $specChanged "request.operation != 'UPDATE'" (has . (list "cronjobs" "jobflows")) }}
  - {{- include "maar.hook" (list $ $seed (dict
      "verb" "submitter" "resource" . "operations" (ternary "UPDATE" "CREATE, UPDATE" (eq . "jobs")) "policy" "Ignore" "seconds" 5
      "conditions" (dict "new-or-submitter-changed" (printf "!(%s) && (%s || %s)" (include "maar.isOperator" $) $when $changed))
    )) | nindent 4 }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "maar.labels" . | nindent 4 }}
  {{- with include "maar.suppliedSecret" . }}
  # Here and not in a flag, so that old and new replicas agree on it during a rollout.
  annotations:
    maar.dev/certificate-secret: {{ quote . }}
  {{- end }}
webhooks:
  {{- /* The `namespace` hooks fail open, but an outage fails the `validate` hooks beside them. */}}
  {{- include "maar.hooksAndTwins" (list . $seed (list
    (dict "verb" "validate" "resource" "jobs" "conditions" (dict "spec-changed" $gangChanged))
    (dict "verb" "validate" "resource" "queues" "operations" "CREATE, UPDATE, DELETE" "secret" true "conditions" (dict "spec-or-annotations-changed" $queueChanged))
    (dict "verb" "validate" "resource" "podgroups" "conditions" (dict "spec-changed" $gangChanged "not-from-the-job-controller" $notJobController))
    (dict "verb" "namespace" "resource" "jobs" "secret" true "policy" "Ignore" "conditions" $entersOrAsksAnew)
    (dict "verb" "namespace" "resource" "podgroups" "secret" true "policy" "Ignore" "conditions" (merge (dict "not-from-the-job-controller" $notJobController) $entersOrAsksAnew))
  )) | nindent 2 }}
  - {{- include "maar.hook" (list . $seed (dict
      "verb" "validate" "resource" "commands"
      "conditions" (dict "action-or-target-changed" "request.operation != 'UPDATE' || object.?action != oldObject.?action || object.?target != oldObject.?target")
    )) | nindent 4 }}
  {{- range list "cronjobs" "jobflows" "jobtemplates" }}
  - {{- include "maar.hook" (list $ $seed (dict
      "verb" "validate" "resource" . "conditions" (dict "spec-changed" $gangChanged)
    )) | nindent 4 }}
  {{- end }}
  {{- /* These tell users early. Each Job is checked again when it is made. */}}
  {{- range list "cronjobs" "jobflows" }}
  - {{- include "maar.hook" (list $ $seed (dict
      "verb" "namespace" "resource" . "secret" true "policy" "Ignore" "seconds" 10
      "conditions" (dict "spec-changed" $specChanged)
    )) | nindent 4 }}
  {{- end }}
  # It fails open, as a faulty NamespaceQueue stops only its own work.
  - {{- include "maar.hook" (list . $seed (dict
      "verb" "validate" "resource" "namespacequeues" "secret" true "policy" "Ignore" "seconds" 10
      "conditions" (dict "spec-or-annotations-changed" $queueChanged)
    )) | nindent 4 }}
  # It fails open, as a faulty HyperNode is only left out. Discovery writes a whole tree in steps.
  - {{- include "maar.hook" (list . $seed (dict
      "verb" "validate" "resource" "hypernodes" "secret" true "policy" "Ignore" "seconds" 10
      "conditions" (dict "spec-changed" $specChanged "not-from-discovery" (printf "!(%s)" (include "maar.isOperator" .)))
    )) | nindent 4 }}
  # Settings must stay changeable during an outage. The scheduler checks them again.
  - {{- include "maar.hook" (list . $seed (dict
      "verb" "validate" "resource" "schedulerconfigs" "policy" "Ignore" "seconds" 5
      "conditions" (dict "spec-changed" $specChanged)
    )) | nindent 4 }}
