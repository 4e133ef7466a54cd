# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulerconfigs.maar.dev
spec:
  group: maar.dev
  names:
    kind: SchedulerConfig
    listKind: SchedulerConfigList
    plural: schedulerconfigs
    singular: schedulerconfig
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: VERBOSITY
      type: integer
      jsonPath: .spec.verbosity
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: The SchedulerConfig named default holds Maar's settings. A change needs no restart.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              verbosity:
                maximum: 10
                minimum: 0
                type: integer
                description: How much every component logs.
              actions:
                type: string
                description: The scheduler's actions, separated by commas.
              tiers:
                items:
                  properties:
                    plugins:
                      description: The tier's plugins, in order.
                      items:
                        description: A plugin, with its switches (such as enablePreemptable) as further
                          keys.
                        properties:
                          name:
                            description: The plugin's name.
                            type: string
                          arguments:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            description: The plugin's arguments.
                        required:
                        - name
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                type: array
                description: The scheduler's plugins, in tiers.
              configurations:
                items:
                  properties:
                    name:
                      description: The action's name.
                      type: string
                    arguments:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      description: The action's arguments.
                  required:
                  - name
                  type: object
                type: array
                description: Arguments for actions.
            type: object
            description: The settings. Each is optional.
          status:
            properties:
              observedGeneration:
                description: The generation that was last looked at.
                type: integer
            type: object
            description: The settings in effect.
        type: object
