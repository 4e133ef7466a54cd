# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereservations.maar.dev
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: maar.dev
  names:
    kind: NodeReservation
    listKind: NodeReservationList
    plural: nodereservations
    singular: nodereservation
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Start
      type: string
      jsonPath: .spec.start
    - name: End
      type: string
      jsonPath: .spec.end
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Nodes
      type: integer
      jsonPath: .status.nodeCount
    - name: StillRunning
      type: integer
      jsonPath: .status.stillRunningCount
    - name: Queues
      type: string
      jsonPath: .spec.queues
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: 'Keeps nodes free for a time: for maintenance, or for some queues.'
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              nodeSelector:
                additionalProperties:
                  type: string
                description: The labels that its nodes have. {} selects every node.
                maxProperties: 64
                type: object
              start:
                description: From when the nodes are reserved.
                format: date-time
                type: string
              end:
                description: Until when.
                format: date-time
                type: string
              queues:
                description: These, and those below them, may use the nodes. With none it is maintenance.
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 256
                type: array
              leadTime:
                description: Work with no known end stays off the nodes from this long before the start.
                  The default is 24h.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write a duration under 100000h, like 0s, 90m or 24h
                  rule: self != '' && self.matches('^(0|([0-9]{1,5}([.][0-9]{1,9})?h)?([0-9]{1,6}([.][0-9]{1,9})?m)?([0-9]{1,8}s)?)$')
              evict:
                description: Whether other work is evicted at the start.
                type: boolean
            required:
            - nodeSelector
            - start
            - end
            type: object
            x-kubernetes-validations:
            - fieldPath: .end
              message: must be later than spec.start
              rule: self.end > self.start
            description: Which nodes, when, and for whom.
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              observedGeneration:
                description: The generation that the status is about.
                type: integer
              phase:
                enum:
                - Pending
                - Draining
                - Active
                - Ended
                type: string
                description: It is Draining from leadTime before the start.
              nodeCount:
                description: The nodes that it selects.
                maximum: 2147483647
                minimum: 0
                type: integer
              stillRunningCount:
                description: The gangs of other queues that will be on the nodes at the start, or are.
                maximum: 2147483647
                minimum: 0
                type: integer
              stillRunning:
                description: Up to 100 of them, those that end last first.
                items:
                  properties:
                    kind:
                      description: Job or PodGroup.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    queue:
                      description: Its queue.
                      type: string
                    pods:
                      description: How many of its pods are on the nodes.
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    end:
                      format: date-time
                      type: string
                      description: By its time limit or its estimate, if known.
                  required:
                  - kind
                  - namespace
                  - name
                  - queue
                  - pods
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              otherPods:
                description: Other schedulers' pods on the nodes, without DaemonSets' and static ones.
                maximum: 2147483647
                minimum: 0
                type: integer
              message:
                description: What looks wrong with the spec.
                type: string
            type: object
            description: How the nodes stand.
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
