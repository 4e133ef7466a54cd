# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: commands.bus.volcano.sh
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: bus.volcano.sh
  names:
    kind: Command
    listKind: CommandList
    plural: commands
    singular: command
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: A Command asks for one action on a Job or a Queue. It is deleted once it has acted.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          action:
            description: A Job action such as AbortJob or ResumeJob, or OpenQueue or CloseQueue.
            type: string
          reason:
            description: Why, in one word.
            type: string
          message:
            description: Why, in full.
            type: string
          target:
            properties:
              apiVersion:
                description: The API version of the object.
                type: string
              kind:
                description: The kind of the object.
                type: string
              name:
                description: The name of the object.
                type: string
              uid:
                description: The UID of the object.
                type: string
              controller:
                type: boolean
                description: Whether it is the managing controller.
              blockOwnerDeletion:
                type: boolean
                description: Whether its foreground deletion waits for this object.
            required:
            - apiVersion
            - kind
            - name
            - uid
            type: object
            description: A Job in the Command's namespace, or a Queue.
            x-kubernetes-preserve-unknown-fields: true
        type: object
