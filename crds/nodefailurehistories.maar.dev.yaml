# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodefailurehistories.maar.dev
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: maar.dev
  names:
    kind: NodeFailureHistory
    listKind: NodeFailureHistoryList
    plural: nodefailurehistories
    singular: nodefailurehistory
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: SUSPECT-UNTIL
      type: string
      jsonPath: .spec.suspicions[0].until
    - name: ONLY-FOR
      type: string
      jsonPath: .spec.suspicions[0].namespace
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A NodeFailureHistory tells which gangs have lately failed on the node of its name.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              revision:
                description: Rises with each change.
                maximum: 9007199254740992
                minimum: 0
                type: integer
              failures:
                description: The oldest comes first.
                items:
                  properties:
                    namespace:
                      description: Of the gang.
                      maxLength: 63
                      type: string
                    podGroup:
                      description: The gang whose first pod failed here.
                      maxLength: 253
                      type: string
                    images:
                      description: A hash of that pod's images.
                      maxLength: 16
                      type: string
                    time:
                      description: When the scheduler saw the failure.
                      format: date-time
                      type: string
                    seconds:
                      description: How long the pod had its node.
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    rejected:
                      description: Whether the kubelet refused to admit the pod.
                      type: boolean
                    succeededElsewhere:
                      description: Whether the same work has since gone well on another node.
                      type: boolean
                  required:
                  - namespace
                  - podGroup
                  - time
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
                type: array
              suspicions:
                description: What follows from the failures. The node is suspect while one lasts.
                items:
                  properties:
                    namespace:
                      description: Whose gangs use the node last. Empty for everybody's.
                      maxLength: 63
                      type: string
                    until:
                      description: When it ends, unless more gangs fail.
                      format: date-time
                      type: string
                    message:
                      description: The evidence, in words.
                      maxLength: 512
                      type: string
                  required:
                  - until
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
                type: array
            type: object
            description: What the scheduler has seen.
            x-kubernetes-preserve-unknown-fields: true
        type: object
