# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runtimehistories.maar.dev
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: maar.dev
  names:
    kind: RunTimeHistory
    listKind: RunTimeHistoryList
    plural: runtimehistories
    singular: runtimehistory
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: RUNS
      type: integer
      jsonPath: .spec.runs
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A RunTimeHistory tells how long the gangs in the namespace of its name have run.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              runs:
                description: How many runs have been recorded in all.
                maximum: 2147483647
                minimum: 0
                type: integer
              programs:
                description: By images, commands and size. The one that ended last comes last.
                items:
                  properties:
                    digest:
                      description: A hash of what the gangs had in common.
                      maxLength: 16
                      type: string
                    seconds:
                      description: How long the latest of them ran, oldest first.
                      items:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      maxItems: 20
                      type: array
                  required: &id001
                  - digest
                  - seconds
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 200
                type: array
              images:
                description: 'By images, without their tags, and size: the first run of each program.'
                items:
                  properties:
                    digest:
                      description: A hash of what the gangs had in common.
                      maxLength: 16
                      type: string
                    seconds:
                      description: How long the latest of them ran, oldest first.
                      items:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      maxItems: 20
                      type: array
                  required: *id001
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 200
                type: array
              percentOfEstimate:
                description: How long the latest gangs with an estimate ran, in percent of it.
                items:
                  maximum: 2147483647
                  minimum: 1
                  type: integer
                maxItems: 20
                type: array
            type: object
            description: What the scheduler has learned.
            x-kubernetes-preserve-unknown-fields: true
        type: object
