# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobflows.flow.volcano.sh
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: flow.volcano.sh
  names:
    kind: JobFlow
    listKind: JobFlowList
    plural: jobflows
    singular: jobflow
    shortNames:
    - jf
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: STATUS
      type: string
      jsonPath: .status.state.phase
    - name: REASON
      type: string
      jsonPath: .status.state.reason
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: MESSAGE
      type: string
      jsonPath: .status.state.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A JobFlow runs one Job for each of its steps, in the order of their dependencies.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              flows:
                description: The steps.
                items:
                  properties:
                    name:
                      description: A JobTemplate. The Job is named <flow>-<name>.
                      minLength: 1
                      type: string
                    dependsOn:
                      properties:
                        targets:
                          description: Steps that must complete first.
                          items:
                            type: string
                          type: array
                        probe:
                          properties:
                            taskStatusList:
                              description: Wait for these tasks, and not for their Jobs' end.
                              items:
                                properties:
                                  taskName:
                                    description: A task of one of the targets.
                                    type: string
                                  phase:
                                    description: 'What its minimum of pods must reach: Running, Succeeded.'
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            httpGetList:
                              description: Not supported.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            tcpSocketList:
                              description: Not supported.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                          type: object
                          description: Lets the step start before they do.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      description: What the step waits for.
                      x-kubernetes-preserve-unknown-fields: true
                    patch:
                      properties:
                        jobSpec:
                          properties:
                            schedulerName:
                              description: The scheduler of the Job's pods (volcano).
                              type: string
                            queue:
                              description: The Queue whose quota the Job uses.
                              type: string
                            priorityClassName:
                              description: The PriorityClass that ranks the Job.
                              type: string
                            minAvailable:
                              description: The pods that must start together; the sum of the tasks' by
                                default.
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                            minSuccess:
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                              description: The Job completes once this many pods have succeeded.
                            maxRetry:
                              description: Attempts in all.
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
                                    description: The spec of a PersistentVolumeClaim to create for the
                                      Job.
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
                                          description: React to a pod that fails with this code, in place
                                            of an event.
                                        timeout:
                                          description: 'Act only if the event still holds after this long:
                                            5m.'
                                          type: string
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  maxRetry:
                                    description: Container restarts, summed over the task, that raise
                                      TaskFailed (3). With -1 none do.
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
                                            description: Whether the tier is required (hard) or preferred
                                              (soft).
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
                          description: Merged into the template's spec.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      description: Changes to the template.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              jobRetainPolicy:
                description: What becomes of the Jobs once all have completed (retain).
                enum:
                - retain
                - delete
                type: string
            type: object
            description: What to run.
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              state:
                properties:
                  phase:
                    enum:
                    - Pending
                    - Running
                    - Succeed
                    - Failed
                    - Terminating
                    type: string
                    description: Where the flow stands.
                  reason:
                    description: What has failed or holds up a step, in one word.
                    type: string
                  message:
                    description: The same, in full.
                    type: string
                type: object
                description: The phase and its reason.
                x-kubernetes-preserve-unknown-fields: true
              pendingJobs:
                description: Jobs that wait to run.
                items:
                  type: string
                type: array
              runningJobs:
                description: Running Jobs.
                items:
                  type: string
                type: array
              completedJobs:
                description: Jobs that completed.
                items:
                  type: string
                type: array
              failedJobs:
                description: Jobs that failed.
                items:
                  type: string
                type: array
              terminatedJobs:
                description: Jobs that were terminated, or deleted before their end.
                items:
                  type: string
                type: array
              unKnowJobs:
                description: Jobs in any other phase.
                items:
                  type: string
                type: array
              jobStatusList:
                description: The steps that have started. It outlasts their Jobs.
                items:
                  properties:
                    name:
                      description: The Job's name.
                      type: string
                    state:
                      description: Its last known phase.
                      type: string
                    startTimestamp:
                      format: date-time
                      type: string
                      description: When it was created.
                    endTimestamp:
                      format: date-time
                      type: string
                      description: When it ended.
                    restartCount:
                      description: Its restarts.
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    runningHistories:
                      description: Its last phases.
                      items:
                        properties:
                          state:
                            description: A phase of the Job.
                            type: string
                          startTimestamp:
                            format: date-time
                            type: string
                            description: When the Job entered it.
                          endTimestamp:
                            format: date-time
                            type: string
                            description: When it left it.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              conditions:
                additionalProperties:
                  properties:
                    phase:
                      description: The Job's last known phase.
                      type: string
                    createTime:
                      format: date-time
                      type: string
                      description: When it was created.
                    runningDuration:
                      description: From its creation to its end.
                      type: string
                    taskStatusCount:
                      additionalProperties:
                        properties:
                          phase:
                            additionalProperties:
                              type: integer
                            description: Pods in each pod phase.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      description: Pod counts for each task.
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: More of each, by its Job's name.
                type: object
            type: object
            description: How it is going.
            x-kubernetes-preserve-unknown-fields: true
        type: object
