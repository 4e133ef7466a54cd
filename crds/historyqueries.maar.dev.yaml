# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: historyqueries.maar.dev
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: maar.dev
  names:
    kind: HistoryQuery
    listKind: HistoryQueryList
    plural: historyqueries
    singular: historyquery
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
        description: A HistoryQuery asks what ran in its namespace. It is deleted within two minutes.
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
              report:
                description: Replay is Attempts, with what `maar simulate` needs of each.
                enum:
                - Attempts
                - Usage
                - Replay
                type: string
              since:
                format: date-time
                type: string
                description: By default, as far back as is kept.
              until:
                format: date-time
                type: string
                description: By default now.
              namespace:
                description: Only this namespace's, which may be gone. A HistoryQuery ignores it.
                maxLength: 320
                type: string
              queue:
                description: Only the work of this queue.
                maxLength: 320
                type: string
              user:
                description: Only the work of this submitter.
                maxLength: 320
                type: string
              name:
                description: Only the attempts of a Job or a gang with this name.
                maxLength: 320
                type: string
              node:
                description: Only attempts that had a pod on this node.
                maxLength: 320
                type: string
              outcome:
                enum:
                - Running
                - Completed
                - Failed
                - Aborted
                - Terminated
                - Restarted
                - Preempted
                - Moved
                - Released
                - Lost
                - Deleted
                - Unknown
                type: string
                description: Only attempts that ended so.
              by:
                description: What usage is summed by.
                enum:
                - queue
                - namespace
                - user
                type: string
              stepSeconds:
                description: Divides usage into periods of this length.
                maximum: 2147483647
                minimum: 0
                type: integer
              limit:
                description: The most attempts in one answer.
                maximum: 500
                minimum: 1
                type: integer
              continue:
                description: As in the answer before.
                maxLength: 320
                type: string
            type: object
            description: The question.
            x-kubernetes-preserve-unknown-fields: true
        type: object
