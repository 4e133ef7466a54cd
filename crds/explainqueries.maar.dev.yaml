# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: explainqueries.maar.dev
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: maar.dev
  names:
    kind: ExplainQuery
    listKind: ExplainQueryList
    plural: explainqueries
    singular: explainquery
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
        description: An ExplainQuery asks what `maar explain` does. It is deleted within two minutes.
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
              subject:
                properties:
                  kind:
                    description: Job is Volcano's.
                    enum:
                    - Job
                    - PodGroup
                    - Pod
                    type: string
                  name:
                    description: In the query's namespace.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
                description: What waits. Without one, the question is why GPUs are idle.
                x-kubernetes-preserve-unknown-fields: true
              resource:
                description: 'Without a subject: a resource to ask about, not the GPUs.'
                maxLength: 317
                type: string
            type: object
            description: The question.
            x-kubernetes-preserve-unknown-fields: true
        type: object
