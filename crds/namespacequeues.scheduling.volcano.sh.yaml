# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacequeues.scheduling.volcano.sh
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: scheduling.volcano.sh
  names:
    kind: NamespaceQueue
    listKind: NamespaceQueueList
    plural: namespacequeues
    singular: namespacequeue
    shortNames:
    - nq
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: PARENT
      type: string
      jsonPath: .spec.parent
    - name: STATE
      type: string
      jsonPath: .status.state
    - name: READY
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: CPU
      type: string
      jsonPath: .status.allocated.cpu
    - name: MEMORY
      type: string
      jsonPath: .status.allocated.memory
    - name: GPU
      type: string
      jsonPath: .status.allocated.nvidia\.com/gpu
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A NamespaceQueue divides what its namespace gets of a Queue.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              parent:
                default: cluster/default
                description: cluster/<Queue>, or the name of a NamespaceQueue in this namespace.
                type: string
              capability:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: The most it may use. An unlisted resource is unlimited.
                type: object
              deserved:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: What it may take back from the namespace's other NamespaceQueues.
                type: object
              guarantee:
                properties:
                  resource:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    description: The amounts set aside.
                    type: object
                type: object
                description: What those may not use, even when it is idle.
                x-kubernetes-preserve-unknown-fields: true
              reclaimable:
                description: Whether those may evict what it uses beyond what it deserves.
                type: boolean
              priority:
                description: It is served before its siblings of lower priority.
                maximum: 2147483647
                minimum: 0
                type: integer
              dequeueStrategy:
                default: traverse
                description: Whether later jobs may pass a blocked one (traverse) or not (fifo).
                enum:
                - traverse
                - fifo
                type: string
            type: object
            description: Its parent, share and limits.
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              state:
                enum:
                - Open
                - Closing
                - Closed
                - Unknown
                type: string
                description: Only an Open queue takes new work.
              allocated:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?$
                  x-kubernetes-int-or-string: true
                description: What the pods of this queue and those below it hold.
                type: object
              reservation:
                properties:
                  nodes:
                    description: The nodes.
                    items:
                      type: string
                    type: array
                  resource:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?$
                      x-kubernetes-int-or-string: true
                    description: The amounts.
                    type: object
                type: object
                description: Maar does not write this.
                x-kubernetes-preserve-unknown-fields: true
              pending:
                description: PodGroups that wait to be admitted.
                maximum: 2147483647
                minimum: 0
                type: integer
              inqueue:
                description: PodGroups that are admitted and wait for nodes.
                maximum: 2147483647
                minimum: 0
                type: integer
              running:
                description: PodGroups that run.
                maximum: 2147483647
                minimum: 0
                type: integer
              unknown:
                description: PodGroups that run below their minimum.
                maximum: 2147483647
                minimum: 0
                type: integer
              completed:
                description: PodGroups whose pods have all finished.
                maximum: 2147483647
                minimum: 0
                type: integer
              conditions:
                description: Whether it takes work, and if not, why.
                items:
                  properties:
                    type:
                      description: Authorized or Ready.
                      type: string
                    status:
                      description: Whether it is so.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause, in full.
                      type: string
                    observedGeneration:
                      description: The generation that the condition is about.
                      type: integer
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            description: Its state and use.
            x-kubernetes-preserve-unknown-fields: true
        type: object
