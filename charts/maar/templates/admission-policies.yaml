{{- /* The API server evaluates these itself, so they hold while the webhook is down. */ -}}
{{- $record := "maar.dev/admission" }}
{{- $group := "scheduling.k8s.io/group-name" }}
# A bound pod stays charged where it was admitted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-pods
  labels: {{- include "maar.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  # Nearly every update of a pod ends here.
  matchConditions:
    - name: record-or-group-changed
      expression: >-
        !({{ include "maar.isOperator" . }}) &&
        ({{ include "maar.annotationChanged" $record }} ||
        {{ include "maar.annotationChanged" $group }})
  validations:
    - expression: >-
        !({{ include "maar.annotationChanged" $record }}) ||
        {{ include "maar.maySchedule" . }}
      reason: Forbidden
      message: >-
        the annotation {{ $record }} is the scheduler's record of where this pod is charged:
        leave it as it is
    # A record that was copied from another pod has that pod's UID, and is none.
    - expression: >-
        !({{ include "maar.annotationChanged" $group }}) ||
        oldObject.spec.?nodeName.orValue('') == '' ||
        !(oldObject.spec.schedulerName in {{ include "maar.schedulerNames" . }}) ||
        oldObject.metadata.?annotations[?'{{ $group }}'].orValue('') == '' ||
        oldObject.metadata.?annotations[?'{{ $record }}'].orValue('').contains(oldObject.metadata.uid) ||
        {{ include "maar.maySchedule" . }}
      reason: Forbidden
      message: >-
        the annotation {{ $group }} cannot change, as this pod has a node and is charged to that
        group's queue: create a new pod in the other group
---
# Volcano's device plugins hand out whatever cards a pod's annotations name.
{{- $cards := list }}
{{- range list "vgpu-node" "vgpu-time" "devices-to-allocate" "bind-phase" "gpu-index" "gpu-assigned" "predicate-time" }}
{{- $cards = append $cards (print "volcano.sh/" .) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-cards
  labels: {{- include "maar.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: cards-named-or-changed
      expression: >-
        request.operation == 'CREATE' ?
        object.metadata.?annotations[?'volcano.sh/devices-to-allocate'].orValue('').contains(',') :
        object.metadata.?annotations != oldObject.metadata.?annotations &&
        {{ toJson $cards }}.exists(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
  validations:
    # Whoever asks, since controllers create pods from their tenants' templates.
    - expression: request.operation != 'CREATE'
      reason: Forbidden
      message: >-
        the scheduler chooses a pod's cards: remove the annotation volcano.sh/devices-to-allocate
    # Device plugins and schedulers may write to the pods of every namespace. A third check would
    # exceed the cost limit.
    - expression: >-
        request.operation == 'CREATE' || {{ include "maar.isOperator" . }} ||
        ['patch', 'update'].exists(verb, authorizer.group('').resource('pods').check(verb).allowed())
      reason: Forbidden
      message: >-
        the annotations {{ join ", " $cards }} pass a pod's cards from the scheduler to the device
        plugin: leave them as they are
---
# Commands are namespaced, so without this any tenant could close any queue.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-commands
  labels: {{- include "maar.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [bus.volcano.sh]
        apiVersions: [v1alpha1]
        resources: [commands]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: aims-at-a-queue
      expression: object.?target.?kind.orValue('') == 'Queue'
    - name: action-or-target-changed
      expression: >-
        request.operation != 'UPDATE' ||
        object.?action != oldObject.?action || object.?target != oldObject.?target
  validations:
    - expression: >-
        authorizer.group('scheduling.volcano.sh').resource('queues').name(object.target.name)
        .check('update').allowed()
      reason: Forbidden
      message: to open or close a queue, ask for the update verb on that Queue
      messageExpression: >-
        'user "' + request.userInfo.username + '" may not update queue "' + object.target.name +
        '", and so may not open or close it: ask for the update verb on that Queue'
---
# The operator creates their Jobs with its own rights.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-workflows
  labels: {{- include "maar.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [batch.volcano.sh]
        apiVersions: [v1alpha1]
        resources: [cronjobs]
        operations: [CREATE, UPDATE]
      - apiGroups: [flow.volcano.sh]
        apiVersions: [v1alpha1]
        resources: [jobflows, jobtemplates]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: spec-or-retry-changed
      expression: >-
        request.operation != 'UPDATE' || object.?spec != oldObject.?spec ||
        {{ include "maar.annotationChanged" "maar.dev/retry" }}
  validations:
    - expression: >-
        authorizer.group('batch.volcano.sh').resource('jobs').namespace(request.namespace)
        .check('create').allowed()
      reason: Forbidden
      message: >-
        this makes Jobs on your behalf: ask for the create verb on jobs.batch.volcano.sh in this
        namespace
---
# The webhook writes the submitter. This holds when it does not answer.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-submitters
  labels: {{- include "maar.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [batch.volcano.sh, scheduling.volcano.sh, flow.volcano.sh]
        apiVersions: ["*"]
        resources: [jobs, podgroups, cronjobs, jobflows]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: names-another-or-changed
      expression: >-
        !({{ include "maar.isOperator" . }}) && (request.operation == 'UPDATE' ?
        {{ include "maar.annotationChanged" "maar.dev/submitter" }} :
        object.metadata.?annotations[?'maar.dev/submitter'].orValue(request.userInfo.username) != request.userInfo.username)
  validations:
    # Volcano's controller copies a Job's annotations, and may create pods in every namespace.
    - expression: >-
        (request.resource.resource in ['cronjobs', 'jobflows'] &&
        object.metadata.?annotations[?'maar.dev/submitter'].orValue('') == request.userInfo.username) ||
        authorizer.group('').resource('pods').check('create').allowed()
      reason: Forbidden
      message: >-
        the annotation maar.dev/submitter is Maar's record of who sent this: leave it out of a new
        object, and as it is in a stored one
---
# Even a viewer may create a query. With a finalizer, it would hold up its namespace's deletion
# for as long as the component that removes those is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-queries
  labels: {{- include "maar.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [maar.dev]
        apiVersions: ["*"]
        resources: [explainqueries, queuequeries, historyqueries, clusterhistoryqueries]
        operations: [CREATE]
  validations:
    - expression: size(object.metadata.?finalizers.orValue([])) == 0
      message: "metadata.finalizers: a query is short-lived, so leave them out"
---
# Unlike a system class, this one needs no quota on any platform. Maar checks the pods that it places.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-priority
  labels: {{- include "maar.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: names-maars-class
      expression: object.spec.?priorityClassName.orValue('') == 'maar-critical'
  validations:
    - expression: >-
        request.namespace in ['{{ .Release.Namespace }}', 'kube-system'] ||
        (object.spec.schedulerName in {{ include "maar.schedulerNames" . }} &&
        object.spec.?nodeName.orValue('') == '')
      reason: Forbidden
      message: "spec.priorityClassName: maar-critical is for Maar's own pods, so name another class"
{{- range list "queries" "submitters" "pods" "cards" "commands" "workflows" "priority" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  labels: {{- include "maar.labels" $ | nindent 4 }}
spec:
  policyName: {{ $.Release.Name }}-{{ . }}
  validationActions: [Deny]
{{- end }}
