# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobtemplates.flow.volcano.sh
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: flow.volcano.sh
  names:
    kind: JobTemplate
    listKind: JobTemplateList
    plural: jobtemplates
    singular: jobtemplate
    shortNames:
    - jt
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: A JobTemplate holds the spec of a Job, for the JobFlows of its namespace to run.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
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
                description: 'Job plugins and their flags: env, svc, ssh, pytorch, tensorflow, mpi, ray,
                  hcclrank.'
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
                      description: 'What to do: AbortJob, ResumeJob, RestartJob, RestartTask, RestartPartition,
                        RestartPod, TerminateJob, CompleteJob.'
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
                            description: 'What to do: AbortJob, ResumeJob, RestartJob, RestartTask, RestartPartition,
                              RestartPod, TerminateJob, CompleteJob.'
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
                    maxRetry:
                      description: Container restarts, summed over the task, that raise TaskFailed (3).
                        With -1 none do.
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
          status:
            properties:
              jobDependsOnList:
                description: The Jobs that were made from it, and still exist.
                items:
                  type: string
                type: array
            type: object
            description: Its use.
            x-kubernetes-preserve-unknown-fields: true
        type: object
