# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: scheduling.volcano.sh
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames:
    - pg
    - podgroup-v1beta1
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: STATUS
      type: string
      jsonPath: .status.phase
    - name: minMember
      type: integer
      jsonPath: .spec.minMember
    - name: RUNNINGS
      type: integer
      jsonPath: .status.running
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: QUEUE
      type: string
      jsonPath: .spec.queue
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'A PodGroup is a gang: pods that are scheduled together or not at all.'
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              minMember:
                description: The pods that must start together, or none does.
                maximum: 2147483647
                minimum: 0
                type: integer
              minTaskMember:
                additionalProperties:
                  maximum: 2147483647
                  minimum: 0
                  type: integer
                description: Each task's part of the minimum. It applies when minMember covers the sum.
                type: object
              minResources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: What the minimum needs. The queue must have this much to admit the group.
                type: object
              queue:
                default: default
                description: The Queue whose quota the group uses.
                type: string
              priorityClassName:
                description: The PriorityClass that ranks the group.
                type: string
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
              subGroupPolicy:
                description: Gangs within the gang.
                items:
                  properties:
                    name:
                      description: The policy's name.
                      type: string
                    subGroupSize:
                      default: 1
                      description: The pods in each subgroup.
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    minSubGroups:
                      default: 0
                      description: The subgroups that must start together.
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    labelSelector:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      description: The pods that the policy covers.
                    matchLabelKeys:
                      description: The labels whose values tell subgroups apart.
                      items:
                        type: string
                      type: array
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
                      description: How close each subgroup's pods must be.
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              topologyAffinity:
                properties:
                  podGroupAntiAffinity:
                    properties:
                      required:
                        description: The group waits until all of these hold.
                        items:
                          properties:
                            podGroupSelector:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              description: The other PodGroups, by their labels. An empty selector selects
                                all.
                            namespaceSelector:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              description: 'Their namespaces: the group''s own if absent, and all if empty.'
                            topologyTierName:
                              description: The tier whose domains are not shared.
                              type: string
                            topologyTier:
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                              description: The same tier, by number.
                            weight:
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                              description: From 1 to 100, for a preferred term only.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      preferred:
                        description: These hold where there is room.
                        items:
                          properties:
                            podGroupSelector:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              description: The other PodGroups, by their labels. An empty selector selects
                                all.
                            namespaceSelector:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              description: 'Their namespaces: the group''s own if absent, and all if empty.'
                            topologyTierName:
                              description: The tier whose domains are not shared.
                              type: string
                            topologyTier:
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                              description: The same tier, by number.
                            weight:
                              maximum: 2147483647
                              minimum: 0
                              type: integer
                              description: From 1 to 100, for a preferred term only.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    description: The PodGroups whose network domains this one keeps out of.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                description: Where the pods may be, in relation to other PodGroups.
                x-kubernetes-preserve-unknown-fields: true
            type: object
            description: What the gang needs.
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              phase:
                enum:
                - Pending
                - Inqueue
                - Running
                - Unknown
                - Completed
                type: string
                description: Pending until the queue admits it, then Inqueue until its pods bind.
              running:
                description: Running pods.
                maximum: 2147483647
                minimum: 0
                type: integer
              succeeded:
                description: Pods that succeeded.
                maximum: 2147483647
                minimum: 0
                type: integer
              failed:
                description: Pods that failed.
                maximum: 2147483647
                minimum: 0
                type: integer
              conditions:
                description: Whether the group is scheduled, and if not, why.
                items:
                  properties:
                    type:
                      description: Scheduled or Unschedulable.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    transitionID:
                      description: Identifies the change.
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                      description: When it last changed.
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause, in full.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            description: Where it stands. The scheduler writes this.
            x-kubernetes-preserve-unknown-fields: true
        type: object
