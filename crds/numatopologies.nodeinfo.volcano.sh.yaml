# Generated from crds/maar/api by `make crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: numatopologies.nodeinfo.volcano.sh
  annotations:
    maar.dev/crd-revision: '4'
spec:
  group: nodeinfo.volcano.sh
  names:
    kind: Numatopology
    listKind: NumatopologyList
    plural: numatopologies
    singular: numatopology
    shortNames:
    - numatopo
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: A Numatopology tells where the CPUs of the node of its name are, and which are free.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              policies:
                additionalProperties:
                  type: string
                description: The kubelet's CPUManagerPolicy and TopologyManagerPolicy.
                type: object
              resReserved:
                additionalProperties:
                  type: string
                description: What is kept for the system, by resource.
                type: object
              numares:
                additionalProperties:
                  properties:
                    allocatable:
                      description: The CPUs that no container has, like 0-3,8.
                      type: string
                    capacity:
                      description: How many there are in all.
                      type: integer
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: What is free, by resource. Maar reads only cpu.
                type: object
              cpuDetail:
                additionalProperties:
                  properties:
                    numa:
                      description: Its NUMA node.
                      minimum: 0
                      type: integer
                    socket:
                      description: Its socket.
                      minimum: 0
                      type: integer
                    core:
                      description: Its core, within the socket.
                      minimum: 0
                      type: integer
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: Where each CPU is, by its number.
                type: object
              podAllocations:
                description: The pods that have CPUs to themselves.
                items:
                  properties:
                    uid:
                      description: The UID of the pod, unless its name is given.
                      type: string
                    namespace:
                      description: The namespace of the pod.
                      type: string
                    name:
                      description: The name of the pod.
                      type: string
                    containerAllocations:
                      description: What each of its containers has.
                      items:
                        properties:
                          name:
                            description: The name of the container.
                            type: string
                          allocations:
                            additionalProperties:
                              type: string
                            description: What it has, by resource. For cpu, a list like 0,2-4.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            description: What the node's exporter found.
            x-kubernetes-preserve-unknown-fields: true
        type: object
