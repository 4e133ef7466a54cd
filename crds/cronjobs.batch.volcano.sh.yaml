# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronjobs.batch.volcano.sh
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: batch.volcano.sh
  names:
    kind: CronJob
    listKind: CronJobList
    plural: cronjobs
    singular: cronjob
    shortNames:
    - cronvcjob
    - cronvj
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: SCHEDULE
      type: string
      jsonPath: .spec.schedule
    - name: TIMEZONE
      type: string
      jsonPath: .spec.timeZone
    - name: SUSPEND
      type: boolean
      jsonPath: .spec.suspend
    - name: LAST
      type: date
      jsonPath: .status.lastScheduleTime
    - name: REASON
      type: string
      jsonPath: .status.reason
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: MESSAGE
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A CronJob makes a Job each time that its schedule is due.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              schedule:
                description: Five cron fields, or the like of @daily or @every 90m.
                type: string
              timeZone:
                type: string
                description: The schedule's IANA time zone (UTC).
              startingDeadlineSeconds:
                minimum: 0
                type: integer
                description: Skip a run that could not start within this long of its time.
              concurrencyPolicy:
                default: Allow
                description: 'While an earlier Job is active: start anyway, wait for it, or delete it.'
                enum:
                - Allow
                - Forbid
                - Replace
                type: string
              suspend:
                default: false
                description: Start no more Jobs.
                type: boolean
              successfulJobsHistoryLimit:
                default: 3
                description: The Completed Jobs to keep.
                maximum: 2147483647
                minimum: 0
                type: integer
              failedJobsHistoryLimit:
                default: 1
                description: The Failed, Terminated and Aborted Jobs to keep.
                maximum: 2147483647
                minimum: 0
                type: integer
              jobTemplate:
                properties:
                  metadata:
                    properties:
                      labels:
                        additionalProperties:
                          type: string
                        description: Each Job's labels.
                        type: object
                      annotations:
                        additionalProperties:
                          type: string
                        description: Its annotations.
                        type: object
                      name:
                        description: Not copied to the Job.
                        type: string
                      namespace:
                        description: Not copied to the Job.
                        type: string
                      finalizers:
                        description: Not copied to the Job.
                        items:
                          type: string
                        type: array
                    type: object
                    description: Each Job's labels and annotations.
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: What to run.
                    properties:
                      schedulerName:
                        description: The scheduler of the Job's pods (volcano).
                        type: string
                      queue:
                        default: default
                        description: The Queue whose quota the Job uses.
                        type: string
                      priorityClassName:
                        description: The PriorityClass that ranks the Job.
                        type: string
                      minAvailable:
                        description: The pods that must start together; the sum of the tasks' by default.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      minSuccess:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                        description: The Job completes once this many pods have succeeded.
                      maxRetry:
                        default: 3
                        description: Attempts in all, after which the Job fails.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      ttlSecondsAfterFinished:
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                        description: Delete the Job this long after it completes, fails or is terminated.
                      runningEstimate:
                        description: 'How long the Job expects to run: 1h30m.'
                        type: string
                      plugins:
                        additionalProperties:
                          items:
                            type: string
                          type: array
                        description: 'Job plugins and their flags: env, svc, ssh, pytorch, tensorflow,
                          mpi, ray, hcclrank.'
                        type: object
                      volumes:
                        description: Volumes for every pod.
                        items:
                          properties:
                            mountPath:
                              description: Where every container mounts the volume.
                              type: string
                            volumeClaimName:
                              description: An existing PersistentVolumeClaim.
                              type: string
                            volumeClaim:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              description: The spec of a PersistentVolumeClaim to create for the Job.
                          required:
                          - mountPath
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      policies:
                        description: Reactions to events, such as a restart when a pod fails.
                        items:
                          properties:
                            action:
                              description: 'What to do: AbortJob, ResumeJob, RestartJob, RestartTask,
                                RestartPartition, RestartPod, TerminateJob, CompleteJob.'
                              type: string
                            event:
                              description: 'When to do it: *, PodPending, PodFailed, PodEvicted, TaskCompleted,
                                TaskFailed, Unknown, JobUpdated.'
                              type: string
                            events:
                              description: Several such events.
                              items:
                                type: string
                              type: array
                            exitCode:
                              type: integer
                              description: React to a pod that fails with this code, in place of an event.
                            timeout:
                              description: 'Act only if the event still holds after this long: 5m.'
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      networkTopology:
                        properties:
                          mode:
                            default: hard
                            description: Whether the tier is required (hard) or preferred (soft).
                            enum: &id001
                            - hard
                            - soft
                            type: string
                          highestTierAllowed:
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                            description: The highest network tier that the pods may span.
                          highestTierName:
                            description: The same tier, by name.
                            type: string
                        type: object
                        description: How close the pods must be.
                        x-kubernetes-preserve-unknown-fields: true
                      tasks:
                        description: The roles, each a set of pods.
                        items:
                          properties:
                            name:
                              description: 'Names the task''s pods: <job>-<task>-<index>.'
                              type: string
                            replicas:
                              description: The number of pods.
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            minAvailable:
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                              description: How many of them the gang needs; by default all, or minPartitions'.
                            template:
                              description: The pod template.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            policies:
                              description: Reactions to this task's events, tried before the Job's.
                              items:
                                properties:
                                  action:
                                    description: 'What to do: AbortJob, ResumeJob, RestartJob, RestartTask,
                                      RestartPartition, RestartPod, TerminateJob, CompleteJob.'
                                    type: string
                                  event:
                                    description: 'When to do it: *, PodPending, PodFailed, PodEvicted,
                                      TaskCompleted, TaskFailed, Unknown, JobUpdated.'
                                    type: string
                                  events:
                                    description: Several such events.
                                    items:
                                      type: string
                                    type: array
                                  exitCode:
                                    type: integer
                                    description: React to a pod that fails with this code, in place of
                                      an event.
                                  timeout:
                                    description: 'Act only if the event still holds after this long: 5m.'
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            maxRetry:
                              description: Container restarts, summed over the task, that raise TaskFailed
                                (3). With -1 none do.
                              maximum: 2147483647
                              minimum: -1
                              type: integer
                            dependsOn:
                              properties:
                                name:
                                  description: The tasks that must be ready first.
                                  items:
                                    type: string
                                  type: array
                                iteration:
                                  description: Wait for all of them (the default), or for any.
                                  type: string
                              type: object
                              description: Tasks whose pods must start first.
                              x-kubernetes-preserve-unknown-fields: true
                            topologyPolicy:
                              enum:
                              - none
                              - best-effort
                              - restricted
                              - single-numa-node
                              type: string
                              description: The topology policy that its nodes' kubelets must have.
                            partitionPolicy:
                              properties:
                                totalPartitions:
                                  description: The number of partitions.
                                  maximum: 2147483647
                                  minimum: 0
                                  type: integer
                                partitionSize:
                                  description: The pods in each.
                                  maximum: 2147483647
                                  minimum: 0
                                  type: integer
                                minPartitions:
                                  default: 0
                                  description: The partitions that must start together.
                                  maximum: 2147483647
                                  minimum: 0
                                  type: integer
                                networkTopology:
                                  properties:
                                    mode:
                                      default: hard
                                      description: Whether the tier is required (hard) or preferred (soft).
                                      enum: *id001
                                      type: string
                                    highestTierAllowed:
                                      maximum: 2147483647
                                      minimum: 0
                                      type: integer
                                      description: The highest network tier that the pods may span.
                                    highestTierName:
                                      description: The same tier, by name.
                                      type: string
                                  type: object
                                  description: How close each partition's pods must be.
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - totalPartitions
                              - partitionSize
                              type: object
                              description: Splits the task into gangs of consecutive pods.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                description: The Job to make each time.
                x-kubernetes-preserve-unknown-fields: true
            required:
            - schedule
            - jobTemplate
            type: object
            description: What to run, and when.
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              active:
                description: The Jobs that have not ended.
                items:
                  properties:
                    apiVersion:
                      description: The Job's API version.
                      type: string
                    kind:
                      description: Job.
                      type: string
                    namespace:
                      description: The Job's namespace.
                      type: string
                    name:
                      description: The Job's name.
                      type: string
                    uid:
                      description: The Job's UID.
                      type: string
                    resourceVersion:
                      description: Not set.
                      type: string
                    fieldPath:
                      description: Not set.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              lastScheduleTime:
                format: date-time
                type: string
                description: When the last Job was due.
              lastSuccessfulTime:
                format: date-time
                type: string
                description: When a Job last completed.
              reason:
                description: Why a run that is due has no Job, in one word.
                type: string
              message:
                description: Why, in full.
                type: string
            type: object
            description: How it is going.
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
