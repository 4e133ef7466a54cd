# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queuequeries.maar.dev
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: maar.dev
  names:
    kind: QueueQuery
    listKind: QueueQueryList
    plural: queuequeries
    singular: queuequery
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: ERROR
      type: string
      jsonPath: .status.error
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A QueueQuery asks which Queues its namespace may use. It is deleted within two minutes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          status:
            properties:
              answer:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: The answer, if there is one.
              error:
                type: string
                description: Why there is none.
            type: object
            description: Absent until the query is answered.
            x-kubernetes-preserve-unknown-fields: true
          spec:
            properties:
              withClusterSize:
                description: Whether to add up the nodes' allocatable resources too.
                type: boolean
            type: object
            description: The question.
            x-kubernetes-preserve-unknown-fields: true
        type: object
