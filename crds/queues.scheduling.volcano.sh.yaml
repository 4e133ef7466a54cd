# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: scheduling.volcano.sh
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    shortNames:
    - q
    - queue-v1beta1
  scope: Cluster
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
    - name: WEIGHT
      type: integer
      jsonPath: .spec.weight
    - name: PENDING
      type: integer
      jsonPath: .status.pending
    - name: INQUEUE
      type: integer
      jsonPath: .status.inqueue
    - name: RUNNING
      type: integer
      jsonPath: .status.running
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
    - name: CAPABILITY
      type: string
      jsonPath: .spec.capability
      priority: 1
    schema:
      openAPIV3Schema:
        description: A Queue is a tenant's share of the cluster. Every Job and PodGroup waits in one.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              weight:
                default: 1
                description: The queue's share beside other queues, under the proportion plugin.
                maximum: 65535
                minimum: 1
                type: integer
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
                description: What it may take back from borrowers, under the capacity plugin.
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
                description: What no other queue may use, even when it is idle.
                x-kubernetes-preserve-unknown-fields: true
              reclaimable:
                description: Whether other queues may evict what it uses beyond its share.
                type: boolean
              priority:
                description: Queues of higher priority are served first.
                maximum: 2147483647
                minimum: 0
                type: integer
              parent:
                description: The queue above it in the tree; root by default.
                type: string
              type:
                description: A free label. Maar does not read it.
                type: string
              dequeueStrategy:
                default: traverse
                description: Whether later jobs may pass a blocked one (traverse) or not (fifo).
                enum:
                - traverse
                - fifo
                type: string
              extendClusters:
                description: Other clusters. Maar only marks the queue's pods.
                items:
                  properties:
                    name:
                      description: The cluster's name.
                      type: string
                    weight:
                      description: Its weight among the clusters.
                      type: integer
                    capacity:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?$
                        x-kubernetes-int-or-string: true
                      description: What it offers.
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              affinity:
                properties:
                  nodeGroupAffinity:
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        description: Node groups for which the rule is required.
                        items:
                          type: string
                        type: array
                      preferredDuringSchedulingIgnoredDuringExecution:
                        description: Node groups for which the rule is preferred.
                        items:
                          type: string
                        type: array
                    type: object
                    description: Node groups to run on.
                    x-kubernetes-preserve-unknown-fields: true
                  nodeGroupAntiAffinity:
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        description: Node groups for which the rule is required.
                        items:
                          type: string
                        type: array
                      preferredDuringSchedulingIgnoredDuringExecution:
                        description: Node groups for which the rule is preferred.
                        items:
                          type: string
                        type: array
                    type: object
                    description: Node groups to avoid.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                description: Node groups for the queue's pods, for Volcano's nodegroup plugin.
                x-kubernetes-preserve-unknown-fields: true
              allowedNamespaces:
                description: The namespaces whose NamespaceQueues may have it as parent, or "*" for all.
                items:
                  type: string
                type: array
            type: object
            description: The queue's share and limits.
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
            type: object
            description: Its state and use.
            x-kubernetes-preserve-unknown-fields: true
        type: object
