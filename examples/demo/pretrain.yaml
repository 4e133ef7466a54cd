# A gang of three pods with 4 GPUs each: 12 of the local cluster's 16.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pretrain
spec:
  queue: research
  minAvailable: 3
  tasks:
    - name: worker
      replicas: 3
      template:
        metadata:
          annotations:
            maar.dev/simulated-run-time: 5m
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "300"]
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {nvidia.com/gpu: 4}
