# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: topology.volcano.sh
  names:
    kind: HyperNode
    listKind: HyperNodeList
    plural: hypernodes
    singular: hypernode
    shortNames:
    - hn
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Tier
      type: string
      jsonPath: .spec.tier
    - name: TierName
      type: string
      jsonPath: .spec.tierName
    - name: NodeCount
      type: integer
      jsonPath: .status.nodeCount
    - name: Valid
      type: string
      jsonPath: .status.conditions[?(@.type=="Valid")].status
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A set of nodes that are close on the network.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              tier:
                description: The lower it is, the closer its nodes are. Leaves have 1.
                maximum: 2147483647
                minimum: 0
                type: integer
              tierName:
                description: Names the tier for the whole cluster.
                maxLength: 253
                type: string
              members:
                description: Its nodes and children.
                items:
                  properties:
                    type:
                      description: What the selector selects.
                      enum:
                      - Node
                      - HyperNode
                      type: string
                    selector:
                      properties:
                        exactMatch:
                          properties:
                            name:
                              description: The member's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                          description: One node or HyperNode, by name.
                          x-kubernetes-preserve-unknown-fields: true
                        regexMatch:
                          properties:
                            pattern:
                              description: An RE2 pattern, found anywhere in the name.
                              minLength: 1
                              type: string
                          required:
                          - pattern
                          type: object
                          description: Nodes, by a pattern of their names.
                          x-kubernetes-preserve-unknown-fields: true
                        labelMatch:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          description: Nodes, by a label selector. An empty one selects none.
                      type: object
                      description: It has exactly one of its three fields.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - type
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            required:
            - tier
            type: object
            description: Its tier and members.
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              nodeCount:
                description: Its nodes that exist, with its descendants'.
                maximum: 2147483647
                minimum: 0
                type: integer
              conditions:
                description: Whether the scheduler uses it, and if not, why.
                items:
                  properties:
                    type:
                      description: Valid.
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
            description: What Maar makes of it.
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
