# Needs 8 GPUs at once, so it waits while pretrain runs.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: finetune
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
          containers:
            - name: main
              image: busybox
              command: [sleep, "600"]
              resources:
                limits: {nvidia.com/gpu: 2}
