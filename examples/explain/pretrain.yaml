# Takes 12 of the local cluster's 16 GPUs, and says for how long.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pretrain
spec:
  runningEstimate: 2h
  tasks:
    - name: worker
      replicas: 3
      template:
        metadata:
          annotations:
            maar.dev/simulated-run-time: 2h
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sleep, "7200"]
              resources:
                limits: {nvidia.com/gpu: 4}
