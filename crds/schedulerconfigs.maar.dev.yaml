# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulerconfigs.maar.dev
  annotations:
    maar.dev/crd-revision: '4'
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
      jsonPath: .status.effective.verbosity.value
    - name: SOURCE
      type: string
      jsonPath: .status.effective.verbosity.source
    - name: APPLIED
      type: string
      jsonPath: .status.conditions[?(@.type=="Applied")].status
    - name: FILE
      type: string
      jsonPath: .status.conditions[?(@.type=="FileApplied")].reason
    - name: AGE
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: ACTIONS
      type: string
      jsonPath: .status.effective.actions.value
      priority: 1
    - name: MESSAGE
      type: string
      jsonPath: .status.conditions[?(@.type=="Applied")].message
      priority: 1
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
                description: How much every component logs (2).
              componentVerbosity:
                properties:
                  scheduler:
                    maximum: 10
                    minimum: 0
                    type: integer
                    description: How much the scheduler logs.
                  operator:
                    maximum: 10
                    minimum: 0
                    type: integer
                    description: How much the operator logs.
                  webhook:
                    maximum: 10
                    minimum: 0
                    type: integer
                    description: How much the webhook logs.
                type: object
                description: Overrides verbosity for single components.
                x-kubernetes-preserve-unknown-fields: true
              temporaryVerbosity:
                properties:
                  level:
                    description: How much to log until then.
                    maximum: 10
                    minimum: 0
                    type: integer
                  until:
                    description: When it expires, such as 2030-01-31T18:00:00Z.
                    format: date-time
                    type: string
                  components:
                    items:
                      enum:
                      - scheduler
                      - operator
                      - webhook
                      type: string
                    minItems: 1
                    type: array
                    description: The components that it is for. By default, all.
                required:
                - level
                - until
                type: object
                description: Overrides verbosity and componentVerbosity until it expires.
                x-kubernetes-preserve-unknown-fields: true
              logFormat:
                enum:
                - text
                - json
                type: string
                description: text, in klog's style, or json.
              kubeApiQps:
                maximum: 1000000
                minimum: 1
                type: integer
                description: The scheduler's API requests per second (10000).
              kubeApiBurst:
                maximum: 1000000
                minimum: 1
                type: integer
                description: The API requests that the scheduler may send at once (10000).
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
                  x-kubernetes-preserve-unknown-fields: true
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
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                description: Arguments for actions.
              nodeGroups:
                items:
                  properties:
                    name:
                      description: Its nodes' group label's value.
                      maxLength: 253
                      minLength: 1
                      type: string
                    minSize:
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                      description: The fewest nodes that it has.
                    maxSize:
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                      description: The most nodes that it can have.
                    autoscalerNames:
                      items:
                        type: string
                      type: array
                      description: Its names in Cluster Autoscaler's status, if Maar does not match them.
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                description: The sizes of node groups. They override the autoscaler's.
              autoscaler:
                properties:
                  groupLabel:
                    maxLength: 317
                    minLength: 1
                    type: string
                    description: A node label that names groups, ahead of the well-known ones.
                  statusConfigMap:
                    maxLength: 317
                    type: string
                    description: Cluster Autoscaler's status (kube-system/cluster-autoscaler-status).
                      Empty reads none.
                  provisioningClass:
                    maxLength: 253
                    type: string
                    description: Asks for each gang's nodes with a ProvisioningRequest of this class.
                      If unset, only a gang with a required topology may get one. Empty makes none.
                  provisioningParameters:
                    additionalProperties:
                      maxLength: 255
                      type: string
                    maxProperties: 100
                    type: object
                    description: The parameters of each ProvisioningRequest.
                type: object
                description: How to learn of node groups, and to ask for nodes.
                x-kubernetes-preserve-unknown-fields: true
              extenders:
                items:
                  properties:
                    urlPrefix:
                      description: Where it is. The flag --allow-url must allow it.
                      type: string
                    filterVerb:
                      description: The path, after urlPrefix, that filters nodes.
                      type: string
                    prioritizeVerb:
                      description: The path that scores nodes from 0 to 10.
                      type: string
                    preemptVerb:
                      description: Accepted, and never called.
                      type: string
                    bindVerb:
                      description: The path that binds a pod in the scheduler's place.
                      type: string
                    weight:
                      description: Multiplies its scores.
                      maximum: 1000000
                      minimum: 0
                      type: integer
                    enableHTTPS:
                      description: Without a CA, this accepts any server certificate.
                      type: boolean
                    tlsConfig:
                      properties:
                        insecure:
                          description: Whether any server certificate is accepted.
                          type: boolean
                        serverName:
                          description: The name in its certificate, if not the URL's host.
                          type: string
                        certFile:
                          description: The client certificate, in a folder that is allowed.
                          type: string
                        keyFile:
                          description: The client key, in a folder that is allowed.
                          type: string
                        caFile:
                          description: The trusted CAs, in a folder that is allowed.
                          type: string
                        certData:
                          description: Base64 of PEM, in place of certFile.
                          type: string
                        keyData:
                          description: Base64 of PEM, in place of keyFile.
                          type: string
                        caData:
                          description: Base64 of PEM, in place of caFile.
                          type: string
                      type: object
                      description: Certificates, for an https URL.
                      x-kubernetes-preserve-unknown-fields: true
                    httpTimeout:
                      description: How long one call may take (5s).
                      type: string
                    nodeCacheCapable:
                      description: Whether it gets names, not whole Nodes.
                      type: boolean
                    managedResources:
                      items:
                        properties:
                          name:
                            description: An extended resource, such as example.com/foo.
                            type: string
                          ignoredByScheduler:
                            description: Whether the scheduler takes every node to have enough of it.
                            type: boolean
                        required:
                        - name
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                      description: If set, it gets only the pods that ask for one of these.
                    ignorable:
                      description: Whether pods go on without it when it fails.
                      type: boolean
                  required:
                  - urlPrefix
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                description: HTTP extenders, as in a KubeSchedulerConfiguration.
              metrics:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: Where the usage and rescheduling plugins read the nodes' load.
              topologyLabels:
                items:
                  type: string
                type: array
                description: Node labels that define the network's tiers, the widest first. With them,
                  HyperNodes are not used.
              preemption:
                type: boolean
                description: Adds gangreclaim and gangpreempt, unless actions names one of the kind.
            type: object
            description: The settings, each optional. A volcano-scheduler.conf can be pasted here.
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              observedGeneration:
                description: The generation that was last looked at.
                type: integer
              conditions:
                description: Whether the spec and the file are applied.
                items:
                  properties:
                    type:
                      description: Applied, for the spec, or FileApplied.
                      type: string
                    status:
                      description: Whether the settings were applied.
                      enum:
                      - 'True'
                      - 'False'
                      type: string
                    reason:
                      description: Applied or Refused.
                      type: string
                    message:
                      description: What is wrong, and how to put it right.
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
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              effective:
                additionalProperties:
                  properties:
                    value:
                      description: The value in effect.
                      x-kubernetes-preserve-unknown-fields: true
                    source:
                      description: Where the value comes from.
                      enum:
                      - socket
                      - resource
                      - deleted
                      - file
                      - flag
                      - default
                      type: string
                    until:
                      format: date-time
                      type: string
                      description: When the value expires.
                    overrides:
                      items:
                        properties:
                          value:
                            description: What that source asks for.
                            x-kubernetes-preserve-unknown-fields: true
                          source:
                            description: The source that is overridden.
                            enum:
                            - socket
                            - resource
                            - deleted
                            - file
                            - flag
                            - default
                            type: string
                        required:
                        - value
                        - source
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                      description: The sources of lower precedence that ask for another value.
                  required:
                  - value
                  - source
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: Each setting in effect in the scheduler, by name.
                type: object
              nodeGroups:
                items:
                  properties:
                    name:
                      description: Its label's value, or else its name in the autoscaler.
                      type: string
                    label:
                      type: string
                      description: The label that names it on its nodes.
                    nodes:
                      description: How many nodes it has.
                      type: integer
                    minSize:
                      type: integer
                      description: The fewest nodes that it has, if known.
                    maxSize:
                      type: integer
                      description: The most nodes that it can have, if known.
                    source:
                      description: Where maxSize comes from.
                      enum:
                      - settings
                      - autoscaler
                      - unknown
                      type: string
                    autoscalerNames:
                      items:
                        type: string
                      type: array
                      description: Its names in Cluster Autoscaler's status.
                  required:
                  - name
                  - nodes
                  - source
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                description: The node groups, as the nodes, the settings and the autoscaler tell.
              loadProblems:
                items:
                  type: string
                type: array
                description: Why nodes lack a reading of their load. Absent when none is wanted.
              notes:
                items:
                  type: string
                type: array
                description: Settings that are applied, but cannot work in this cluster.
              lastGood:
                properties:
                  generation:
                    description: The generation that spec had.
                    type: integer
                  spec:
                    description: The last spec that was applied.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  file:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    description: The last --scheduler-conf that was applied.
                  deleted:
                    description: What is kept from a SchedulerConfig that was deleted.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                description: What a component falls back on when it starts and finds bad settings.
                x-kubernetes-preserve-unknown-fields: true
            type: object
            description: The settings in effect.
            x-kubernetes-preserve-unknown-fields: true
        type: object
        x-kubernetes-validations:
        - message: Maar reads only the SchedulerConfig named "default"
          rule: self.metadata.name == 'default'
