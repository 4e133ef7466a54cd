# A gang of four workers, each with two GPUs under one PCIe root. Try it: maar up --gpu-mode dra
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 2
            selectors:
              - cel:
                  expression: device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('40Gi'))
      constraints:
        - matchAttribute: resource.kubernetes.io/pcieRoot
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
spec:
  tasks:
    - name: worker
      replicas: 4
      template:
        metadata:
          annotations:
            maar.dev/simulated-run-time: 10m
        spec:
          restartPolicy: Never
          resourceClaims:
            - name: gpus
              resourceClaimTemplateName: two-gpus
          containers:
            - name: main
              image: busybox
              command: [sleep, "600"]
              resources:
                claims: [{name: gpus}]
